// A file that the user asked for.
#pragma once

#include <filesystem>
#include <string_view>

namespace rlbits::orchestrator {

/// Makes its folders, and replaces any file but a database, for which it throws an InputError.
void write_output_file(const std::filesystem::path& file, std::string_view text);

}  // namespace rlbits::orchestrator
