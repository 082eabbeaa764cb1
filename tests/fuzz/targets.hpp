// Each feeds any bytes to one of our parsers, and what comes of them to all that would read it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include "base/error.hpp"
#include "runs/folder.hpp"

namespace stallwatch::fuzz {

// Each has an empty folder to work in, and may throw Error.
void read_ring(std::string_view bytes, const std::filesystem::path& folder);
void read_run_file(std::string_view bytes, const std::filesystem::path& folder);
void import_file(std::string_view bytes, const std::filesystem::path& folder);
void import_events(std::string_view bytes, const std::filesystem::path& folder);
void read_words(std::string_view bytes, const std::filesystem::path& folder);

void may_refuse(const auto& read) {
  try {
    read();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a message is a right answer
  }
}

// As `report`, `export` and `top` do.
void use_run(const RunLocation& location);

// With one block's payload changed, and its checksums right again.
std::string mutate_run_file(std::string_view bytes, unsigned seed, const std::filesystem::path& folder,
                            void (*mutate)(std::string&));

}  // namespace stallwatch::fuzz
