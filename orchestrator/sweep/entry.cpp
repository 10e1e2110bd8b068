#include "orchestrator/sweep/entry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>

#include "orchestrator/error.hpp"
#include "workloads/spec/suggest.hpp"

namespace rlbits::orchestrator {
namespace {

[[noreturn]] void refuse_kind(const Entry& entry, std::string_view wanted) {
  constexpr size_t kLongestShown = 60;
  std::string found = entry.is_table() ? "a table" : entry.encoded;
  if (found.size() > kLongestShown) found = found.substr(0, kLongestShown) + "...";
  throw InputError(entry.place, fmt::format("{} must be {}, not {}", workloads::in_quotes(entry.key), wanted, found));
}

}  // namespace

const Entry* Entry::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, [](const Entry& child) { return workloads::folded(child.key); });
  return found == children.end() ? nullptr : &*found;
}

nlohmann::json Entry::value() const {
  if (is_table()) refuse_kind(*this, "a value");
  return nlohmann::json::parse(encoded);
}

std::string Entry::text() const {
  if (encoded.starts_with('"')) return value().get<std::string>();
  if (bare.empty()) refuse_kind(*this, "text in quotes");
  return bare;
}

int64_t Entry::whole_number(int64_t least, int64_t most) const {
  const nlohmann::json number = is_table() ? nlohmann::json() : value();
  if (!number.is_number_integer() || number.get<int64_t>() < least || number.get<int64_t>() > most) {
    refuse_kind(*this, fmt::format("a whole number from {} to {}", least, most));
  }
  return number.get<int64_t>();
}

const std::vector<Entry>& Entry::table() const {
  if (!is_table()) refuse_kind(*this, "a table");
  std::map<std::string, const Entry*> seen;
  for (const Entry& child : children) {
    const auto [first, fresh] = seen.emplace(workloads::folded(child.key), &child);
    if (!fresh) {
      throw InputError(child.place, fmt::format("{} repeats {} of {}", workloads::in_quotes(child.key),
                                                workloads::in_quotes(first->second->key), first->second->place));
    }
  }
  return children;
}

std::filesystem::path resolved_path(const std::string& path, const std::filesystem::path& base) {
  const char* home = std::getenv("HOME");
  return path.starts_with("~/") && home != nullptr ? home / std::filesystem::path(path.substr(2)) : base / path;
}

}  // namespace rlbits::orchestrator
