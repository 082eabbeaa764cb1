#include "import/logs/log.hpp"

#include <algorithm>
#include <format>
#include <ranges>

namespace stallwatch::logs {
namespace {

constexpr std::size_t kMostMetrics = 2000;
constexpr std::size_t kLongestName = 500;

void cut(Log& log, Series& series, std::int64_t step) {
  const auto first = std::ranges::lower_bound(series.points, step, {}, &Point::step);
  if (first == series.points.end()) return;
  log.remarks["points replaced because their steps were logged again"] += series.points.end() - first;
  series.points.erase(first, series.points.end());
  log.is_revised = log.is_revised || series.points.size() < series.written;
}

}  // namespace

void Log::add(std::string_view name, Point point) {
  auto metric = metrics.find(name);
  if (metric == metrics.end() && (metrics.size() >= kMostMetrics || name.size() > kLongestName)) {
    ++remarks[std::format("points skipped beyond the limits of {} metrics and {} bytes per name", kMostMetrics,
                          kLongestName)];
    return;
  }
  if (metric == metrics.end()) metric = metrics.emplace(name, Series{}).first;
  auto& points = metric->second.points;
  if (!points.empty() && point.step <= points.back().step) {
    if (point.step == points.back().step && point.value == points.back().value) return;
    cut(*this, metric->second, point.step);
  }
  points.push_back(point);
  is_timed = is_timed || point.time != kNoTime;
}

void Log::forget_from(std::int64_t step) {
  for (Series& series : metrics | std::views::values) cut(*this, series, step);
}

}  // namespace stallwatch::logs
