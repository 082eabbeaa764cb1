// Reads what is whole of a run, finished or not, and says what is missing.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "timeline/detail.hpp"

namespace stallwatch {

inline constexpr std::int64_t kUsualParts = 100;

// The range comes in at least `parts` intervals, if it has that many. Throws bad_input for a file that is no run.
Run read_run(const std::filesystem::path& summary, TimeRange range = {}, std::int64_t parts = kUsualParts);

std::optional<RunStart> read_start(const std::filesystem::path& summary);

void read_points(const std::filesystem::path& summary, const std::function<void(const MetricPoint&)>& use);

}  // namespace stallwatch
