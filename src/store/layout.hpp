// Where a host's files are in a run's folder.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch {

std::filesystem::path summary_path(const std::filesystem::path& folder, std::string_view host);
std::filesystem::path segment_path(const std::filesystem::path& summary, int number);

int segment_number(const std::filesystem::path& segment);

// Both are sorted by name.
std::vector<std::filesystem::path> summaries_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> segments_of(const std::filesystem::path& summary);

}  // namespace stallwatch
