// Reads JSON that a user supplied. Every function throws a SpecError that names the value and what it should be.
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace rlbits::workloads {

/// Both ends are allowed.
struct IntegerRange {
  int64_t least = 1;
  int64_t most = std::numeric_limits<int32_t>::max();
  std::string_view why;  ///< added to a refusal, where the range needs explaining
};

/// Finite numbers between two ends.
struct RealRange {
  double low = 0;
  double high = std::numeric_limits<double>::infinity();
  bool low_allowed = true;
  bool high_allowed = true;
};

inline constexpr RealRange kAboveZero{.low_allowed = false};

/// Parses a document that must be an object, nested at most 64 deep. A syntax error gives its line and column.
nlohmann::json parse_json_object(std::string_view text);

/// A member of `object`, or null where it is absent.
const nlohmann::json& member_or_null(const nlohmann::json& object, std::string_view key);

/// A value as a message shows it: short, and on one line.
std::string describe_value(const nlohmann::json& value);

/// Takes 4.0 as 4.
int64_t as_integer(std::string_view name, const nlohmann::json& value, const IntegerRange& range);
double as_real(std::string_view name, const nlohmann::json& value, const RealRange& range);
bool as_flag(std::string_view name, const nlohmann::json& value);

/// Without the spaces around it. Refuses empty text.
std::string as_text(std::string_view name, const nlohmann::json& value);

}  // namespace rlbits::workloads
