#include "results/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "results/events/json_file.hpp"

namespace rlbits::results {

std::string format_seconds(double seconds) {
  if (seconds == 0) return "0 s";
  // The bounds lie where three digits round up, so that 999.7 ms is "1.00 s".
  const double size = std::abs(seconds);
  const auto [scale, unit] = size >= 0.9995      ? std::pair(1.0, "s")
                             : size >= 0.9995e-3 ? std::pair(1e3, "ms")
                                                 : std::pair(1e6, "us");
  const int decimals = size * scale >= 99.95 ? 0 : size * scale >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", seconds * scale, decimals, unit);
}

std::string with_commas(double value) {
  auto digits = fmt::format("{:.0f}", std::abs(value));
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(static_cast<size_t>(place), 1, ',');
  if (value < 0 && digits != "0") digits.insert(0, 1, '-');
  return digits;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string point_label(const std::string& point) {
  const auto values = nlohmann::json::parse(point, nullptr, false);
  if (!values.is_object()) return point;
  std::string label;
  for (const auto& [name, value] : values.items()) {
    label += (label.empty() ? "" : ", ") + name + " = ";
    label += value.is_string() ? value.get<std::string>() : dump_json(value);
  }
  return label;
}

size_t text_width(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; }));
}

std::string csv_text(std::string text) {
  const size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && text.find_first_of("=+-@\t\r\n") == first) text.insert(0, 1, '\'');
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

}  // namespace rlbits::results
