#include "runs/open.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "store/detail_source.hpp"
#include "store/detail_store.hpp"
#include "timeline/hosts.hpp"

namespace stallwatch {
namespace {

struct Host {
  std::filesystem::path summary;
  Run run;
};

Run join_hosts(const RunLocation& location, TimeRange range) {
  std::vector<Host> hosts;
  std::vector<std::string> unreadable;
  for (const auto& summary : location.summaries) {
    try {
      hosts.push_back({.summary = summary, .run = read_run(summary)});
    } catch (const Error& error) {
      unreadable.emplace_back(error.what());
    }
  }
  if (hosts.empty()) throw bad_input(unreadable.front());
  std::ranges::stable_sort(hosts, {}, [](const Host& host) { return lowest_rank(host.run); });
  const bool is_whole = range == TimeRange{};
  Run run = is_whole ? hosts.front().run : read_run(hosts.front().summary, range);
  for (Host& host : hosts | std::views::drop(1)) {
    const Nanos offset = time_offset(hosts.front().run, host.run);
    const TimeRange own{.from = std::max<Nanos>(range.from - offset, 0),
                        .to = std::min(range.to, run.recorded_ns) - offset};
    join_host(run, is_whole ? std::move(host.run) : read_run(host.summary, own), offset);
  }
  std::ranges::move(unreadable, std::back_inserter(run.missing));
  return run;
}

}  // namespace

Run open_run(const RunLocation& location, TimeRange range) {
  Run run = location.summaries.size() == 1 ? read_run(location.summaries.front(), range) : join_hosts(location, range);
  run.start.name = location.name;
  if (run.is_excerpt && run.intervals.empty()) {
    throw bad_input(std::format("nothing is recorded in that stretch; {} runs from 0 to {}", location.name,
                                format_duration(seconds(run.recorded_ns))));
  }
  return run;
}

std::vector<StackSample> read_latest_stacks(const RunLocation& location) {
  std::vector<StackSample> threads;
  for (const auto& summary : location.summaries) {
    std::map<ThreadId, StackSample> latest;
    read_stacks(summary, [&](const StackSample& sample) {
      if (sample.stack.empty()) {
        latest.erase(sample.thread);
      } else {
        latest[sample.thread] = sample;
      }
    });
    std::ranges::move(latest | std::views::values, std::back_inserter(threads));
  }
  return threads;
}

Tracks read_curves(const RunLocation& location, const Report& report, TimeRange range) {
  constexpr std::size_t kBucketsInAll = 100'000;
  const std::size_t each = std::clamp<std::size_t>(kBucketsInAll / (report.metrics.size() + 1), 128, 8192);
  Tracks curves;
  std::map<std::tuple<std::string, std::int64_t>, Curve*, std::less<>> wanted;
  for (const MetricTotals& metric : report.metrics)
    wanted[{report.stored_names.at(metric.name), metric.rank}] = &curves.try_emplace(metric.name, each).first->second;
  for (const auto& summary : location.summaries) {
    read_points(summary, [&](const MetricPoint& point) {
      const auto curve = wanted.find(std::tie(point.name, point.rank));
      const Nanos time = std::max<Nanos>(point.time_ns, 0);
      if (curve != wanted.end() && time >= range.from && time < range.to) curve->second->add(point.step, point.value);
    });
  }
  return curves;
}

Analysis open_analysis(const RunLocation& location, TimeRange range) {
  const Run run = open_run(location, range);
  return analyze(run, open_detail(location.summaries.front()));
}

Report open_report(const RunLocation& location, TimeRange range) {
  Report report = open_analysis(location, range).report;
  if ((report.verdict.cause == "hang" || report.verdict.cause == "out_of_memory") && range.to == TimeRange{}.to)
    report.stacks = read_latest_stacks(location);
  return report;
}

}  // namespace stallwatch
