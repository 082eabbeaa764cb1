// The glob patterns of `send` and `results`, which are relative to the project's folder.
//
// `*`, `?` and `[...]` match within one name, including hidden names, and `**` matches any number of folders. A pattern
// that matches a folder matches everything in it, so "." matches everything. A literal name always matches itself.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch::targets {

// Returns whether `pattern` matches a relative path or one of its parents. It does not read the disk.
bool matches(std::string_view pattern, std::string_view path);

// Returns the matching files and folders under `root`, relative to it and sorted. The caller walks matched folders. It
// follows symlinks without looping, and skips what it cannot read.
std::vector<std::filesystem::path> find_matches(const std::filesystem::path& root, std::string_view pattern);

}  // namespace stallwatch::targets
