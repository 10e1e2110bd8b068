// A sweep file's keys in their written order, each with the place that set it.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rlbits::orchestrator {

/// A table or a value.
struct Entry {
  std::string key;
  std::string place;           ///< "sweep.toml:12" or "--set steps=8"
  std::filesystem::path base;  ///< the folder that a relative path in it starts from
  std::string encoded;         ///< the value as JSON; empty for a table
  /// What was typed after `--set KEY=`, without quotes. `--set name=2026` is a name, though it reads as a number.
  std::string bare;
  std::vector<Entry> children;

  [[nodiscard]] bool is_table() const { return encoded.empty(); }

  /// The child with that lower-case key, whatever its own letter case. Null where there is none.
  [[nodiscard]] const Entry* find(std::string_view name) const;

  // Each of these throws an InputError, with the place, where the entry is of another kind.
  [[nodiscard]] nlohmann::json value() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int64_t whole_number(int64_t least, int64_t most) const;
  /// The children, of which no two have the same key but for letter case.
  [[nodiscard]] const std::vector<Entry>& table() const;
};

/// A path as it was written: from the home folder after "~/", and otherwise from `base`.
std::filesystem::path resolved_path(const std::string& path, const std::filesystem::path& base);

/// Parses TOML. `source` names it in messages and places; `base` is its folder.
Entry parse_toml(std::string_view text, const std::string& source, const std::filesystem::path& base);

}  // namespace rlbits::orchestrator
