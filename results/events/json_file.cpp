#include "results/events/json_file.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

#include "results/events/events.hpp"

namespace rlbits::results {
namespace {

const nlohmann::json& container_member(const nlohmann::json& object, std::string_view key,
                                       const nlohmann::json& empty) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return empty;
  if (found->type() != empty.type()) throw ResultsError(fmt::format("\"{}\" must be an {}", key, empty.type_name()));
  return *found;
}

nlohmann::json parse_shallow_object(std::istream& stream) {
  const auto limit_depth = [](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > kMaxJsonDepth) throw ResultsError(fmt::format("nested more than {} deep", kMaxJsonDepth));
    return true;
  };
  try {
    auto object = nlohmann::json::parse(stream, limit_depth);
    if (!object.is_object()) throw ResultsError("expected a JSON object");
    return object;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw ResultsError(fmt::format("not valid JSON:{}", message.substr(message.find(']') + 1)));
  }
}

}  // namespace

const nlohmann::json& object_member(const nlohmann::json& object, std::string_view key) {
  static const auto empty = nlohmann::json::object();
  return container_member(object, key, empty);
}

const nlohmann::json& array_member(const nlohmann::json& object, std::string_view key) {
  static const auto empty = nlohmann::json::array();
  return container_member(object, key, empty);
}

void check_format_version(const nlohmann::json& object) {
  const auto version = member<int64_t>(object, "format_version");
  if (version < 1) throw ResultsError(fmt::format("there is no format version {}", version));
  if (version > kRunFormatVersion) {
    throw ResultsError(fmt::format("format version {} is newer than this rlbits reads ({}); update rlbits", version,
                                   kRunFormatVersion));
  }
}

void read_json_file(const std::filesystem::path& file, const std::function<void(const nlohmann::json&)>& use) {
  std::error_code failure;
  const auto size = std::filesystem::file_size(file, failure);
  if (failure) throw ResultsError(fmt::format("cannot read {}: {}", file.string(), failure.message()));
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw file_error("read", file);
  try {
    if (size > kMaxJsonFileBytes) throw ResultsError(fmt::format("larger than {} MiB", kMaxJsonFileBytes >> 20));
    const auto object = parse_shallow_object(stream);
    check_format_version(object);
    use(object);
  } catch (const ResultsError& error) {
    throw ResultsError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

void write_json_file(const std::filesystem::path& file, nlohmann::json object) {
  object["format_version"] = kRunFormatVersion;
  const auto text = dump_json(object, 2) + '\n';
  if (std::ssize(text) > kMaxJsonFileBytes) {
    throw ResultsError(fmt::format("cannot write {}: larger than {} MiB", file.string(), kMaxJsonFileBytes >> 20));
  }
  const auto temporary = temporary_beside(file);
  std::ofstream stream(temporary, std::ios::binary);
  stream << text;
  stream.close();
  if (stream && std::rename(temporary.c_str(), file.c_str()) == 0) return;

  const int cause = errno;
  std::error_code ignored;
  std::filesystem::remove(temporary, ignored);
  errno = cause;
  throw file_error("write", file);
}

std::string dump_json(const nlohmann::json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

ResultsError file_error(std::string_view action, const std::filesystem::path& file) {
  const auto cause = std::generic_category().message(errno);
  ResultsError error(fmt::format("cannot {} {}: {}", action, file.string(), cause));
  return error;
}

std::string bytes_at(const std::filesystem::path& file, uint64_t offset, uint64_t count) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw file_error("read", file);
  std::string bytes(count, '\0');
  stream.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(static_cast<size_t>(stream.gcount()));
  return bytes;
}

std::filesystem::path temporary_beside(const std::filesystem::path& file) {
  std::random_device random;
  return fmt::format("{}.{:08x}{:08x}.tmp", file.string(), random(), random());
}

}  // namespace rlbits::results
