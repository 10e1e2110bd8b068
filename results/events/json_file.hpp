// JSON as a run folder's files hold it: versioned objects, typed members and atomic writes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "results/events/error.hpp"

namespace rlbits::results {

inline constexpr int64_t kMaxJsonFileBytes = int64_t{1} << 20;
inline constexpr int kMaxJsonDepth = 32;

/// Whether a member's JSON has the type that `T` asks for. An integer is also a real.
template <typename T>
bool holds(const nlohmann::json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.is_boolean();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return value.is_number_integer() && !(value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX);
  } else if constexpr (std::is_same_v<T, double>) {
    return value.is_number();
  } else {
    return value.is_string();
  }
}

/// Absent where the member is missing or null. `T` is bool, int64_t, double or std::string.
template <typename T>
std::optional<T> optional_member(const nlohmann::json& object, const std::string& key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return std::nullopt;
  if (!holds<T>(*found)) throw ResultsError('"' + key + "\" has the wrong type: " + found->type_name());
  return found->get<T>();
}

template <typename T>
T member(const nlohmann::json& object, const std::string& key) {
  if (auto value = optional_member<T>(object, key)) return *std::move(value);
  throw ResultsError('"' + key + "\" is missing");
}

template <typename T>
nlohmann::ordered_json or_null(const std::optional<T>& value) {
  return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
}

/// These give an empty one where the member is missing.
const nlohmann::json& object_member(const nlohmann::json& object, std::string_view key);
const nlohmann::json& array_member(const nlohmann::json& object, std::string_view key);

/// Throws where `object` has no "format_version", or a newer one than this release reads.
void check_format_version(const nlohmann::json& object);

/// Passes the file's object to `use`, and puts the file's name before any ResultsError.
void read_json_file(const std::filesystem::path& file, const std::function<void(const nlohmann::json&)>& use);

/// Adds the format version, and replaces the file in one step.
void write_json_file(const std::filesystem::path& file, nlohmann::json object);

/// Bytes that aren't UTF-8 become U+FFFD. An `indent` of -1 gives canonical JSON, with sorted keys and no spaces.
std::string dump_json(const nlohmann::json& value, int indent = -1);

/// "cannot ACTION FILE: " and the text of errno.
ResultsError file_error(std::string_view action, const std::filesystem::path& file);

/// Fewer than `count` where the file ends.
std::string bytes_at(const std::filesystem::path& file, uint64_t offset, uint64_t count);

/// A name beside `file` that no other thread or process uses.
std::filesystem::path temporary_beside(const std::filesystem::path& file);

}  // namespace rlbits::results
