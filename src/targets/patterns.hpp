// The patterns of `send` and `results`, which start from the project's folder.
//
// `*`, `?` and `[...]` match within one name, hidden names included, and `**` stands for any number of folders. A
// pattern that matches a folder matches all that is in it, so "." matches everything. A name always matches itself,
// whatever characters it has.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch::targets {

// Whether it matches that relative path or a folder above it. It does not look at the disk.
bool matches(std::string_view pattern, std::string_view path);

// The files and folders under `root` that it matches, relative to `root` and sorted. What lies in a matched folder is
// left for the caller to walk. It follows links, but not in circles, and passes over what it cannot read.
std::vector<std::filesystem::path> find_matches(const std::filesystem::path& root, std::string_view pattern);

}  // namespace stallwatch::targets
