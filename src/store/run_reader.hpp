// Reads what is whole of a run, finished or not, and says what is missing.
#pragma once

#include <filesystem>
#include <limits>
#include <optional>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

struct TimeRange {
  Nanos from = 0;
  Nanos to = std::numeric_limits<Nanos>::max();

  bool operator==(const TimeRange&) const = default;
};

// Throws bad_input for a file that is no run.
Run read_run(const std::filesystem::path& summary, TimeRange range = {});

std::optional<RunStart> read_start(const std::filesystem::path& summary);

std::vector<MetricPoint> read_points(const std::filesystem::path& summary);

}  // namespace stallwatch
