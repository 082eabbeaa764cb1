// Reads the intact parts of a finished or live run, and reports what is missing.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "timeline/detail.hpp"

namespace stallwatch {

inline constexpr std::int64_t kUsualParts = 100;

// Reads the range as at least `parts` intervals, if it has that many. Throws bad_input if the file is not a run.
Run read_run(const std::filesystem::path& summary, TimeRange range = {}, std::int64_t parts = kUsualParts);

std::optional<RunStart> read_start(const std::filesystem::path& summary);

void read_points(const std::filesystem::path& summary, const std::function<void(const MetricPoint&)>& use);

}  // namespace stallwatch
