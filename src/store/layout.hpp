// Where a host's files are in a run's folder.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch {

std::filesystem::path summary_path(const std::filesystem::path& folder, std::string_view host);
std::filesystem::path segment_path(const std::filesystem::path& summary, int number);

// A cache of what the dashboard has made of the summary.
std::filesystem::path index_path(const std::filesystem::path& summary);
// What a detached job printed.
std::filesystem::path output_path(const std::filesystem::path& summary);
// Whoever records the run ends it once this file is there.
std::filesystem::path stop_path(const std::filesystem::path& summary);

int segment_number(const std::filesystem::path& segment);

// Both are sorted by name.
std::vector<std::filesystem::path> summaries_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> segments_of(const std::filesystem::path& summary);

}  // namespace stallwatch
