#include "orchestrator/output/file.hpp"

#include <fstream>
#include <string>

#include "orchestrator/error.hpp"
#include "results/events/json_file.hpp"

namespace rlbits::orchestrator {

void write_output_file(const std::filesystem::path& file, std::string_view text) {
  std::string start(16, 0);
  if (is_regular_file(file)) std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  if (start.starts_with("SQLite format 3")) throw InputError(file.string(), "is a database; name another file");
  if (file.has_parent_path()) create_directories(file.parent_path());
  std::ofstream stream(file, std::ios::binary);
  if (!stream.write(text.data(), std::ssize(text)).flush()) throw results::file_error("write", file);
}

}  // namespace rlbits::orchestrator
