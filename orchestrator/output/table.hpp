// Rows and columns, in each form that --format offers.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rlbits::orchestrator {

enum class OutputFormat : uint8_t { Table, Json, Csv, Markdown };

/// Throws an InputError that offers the nearest name.
OutputFormat parse_output_format(std::string_view name);

/// A figure that people read as "1.5 GiB" and programs as a number.
struct Figure {
  std::variant<int64_t, double> value;
  std::string text;
};

/// An absent value is empty in text and null in JSON.
using Cell = std::variant<std::monostate, int64_t, double, std::string, Figure>;

template <typename T>
Cell cell_of(const std::optional<T>& value) {
  return value ? Cell(*value) : Cell();
}

/// A time as `format_seconds` words it, with `suffix` after that.
Cell seconds_cell(const std::optional<double>& seconds, const std::string& suffix = {});

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

/// JSON is an array with an object a row. In CSV, text that a spreadsheet would run starts with an apostrophe.
std::string render(const Table& table, OutputFormat format);

/// The `Table` form, with `indent` before each line.
std::string render_aligned(const Table& table, std::string_view indent = {});

/// Indented JSON and a line break. Bytes that aren't UTF-8 become U+FFFD.
std::string render_json(const nlohmann::ordered_json& value);

/// `text` on one line, with nothing in it that Markdown would read as markup.
std::string markdown_text(std::string_view text);

}  // namespace rlbits::orchestrator
