#include "runs/open.hpp"

#include <algorithm>
#include <deque>
#include <format>
#include <future>
#include <map>
#include <ranges>
#include <thread>

#include "analysis/guard/rule.hpp"
#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"
#include "store/detail_source.hpp"
#include "store/detail_store.hpp"
#include "store/summary_writer.hpp"
#include "timeline/hosts.hpp"

namespace stallwatch {
namespace {

struct Host {
  std::filesystem::path summary;
  Run run;
};

// Reads more coarsely the more hosts there are, so that a large cluster's run fits in memory.
Run read_host(const std::filesystem::path& summary, std::size_t hosts, TimeRange range) {
  constexpr std::int64_t kIntervalsInAll = 8192;
  constexpr std::int64_t kFewestParts = 8;
  const std::int64_t most = std::max(kIntervalsInAll / static_cast<std::int64_t>(hosts), 4 * kFewestParts);
  Run run = read_run(summary, range, std::clamp(most / SummaryWriter::kRollUp, kFewestParts, kUsualParts));
  coarsen(run, most);
  return run;
}

Run join_whole(std::vector<Host> hosts, TimeRange range) {
  Run run =
      join_runs(hosts | std::views::transform(&Host::run) | std::views::as_rvalue | std::ranges::to<std::vector>());
  run.is_excerpt = range != TimeRange{};
  std::erase_if(run.intervals,
                [&](const Totals& each) { return each.end_ns <= range.from || each.begin_ns >= range.to; });
  return run;
}

// Reads each host again, at the finest resolution that the time range allows.
Run join_excerpts(std::vector<Host> hosts, TimeRange range) {
  std::ranges::stable_sort(hosts, {}, [](const Host& host) { return lowest_rank(host.run); });
  Run run = read_host(hosts.front().summary, hosts.size(), range);
  std::vector<SecondaryRun> secondaries;
  for (Host& host : hosts | std::views::drop(1)) {
    const Nanos offset = time_offset(hosts.front().run, host.run);
    const TimeRange own{.from = std::max<Nanos>(range.from - offset, 0),
                        .to = std::min(range.to, run.recorded_ns) - offset};
    host.run = read_host(host.summary, hosts.size(), own);
    secondaries.push_back({.run = &host.run, .offset = offset});
  }
  merge_secondaries(run, secondaries);
  return run;
}

Run join_hosts(const RunLocation& location, TimeRange range) {
  std::vector<Host> hosts;
  std::vector<std::string> unreadable;
  constexpr unsigned kMostAtOnce = 8;
  const std::size_t count = location.summaries.size();
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency(), 1U, kMostAtOnce);
  std::deque<std::future<Run>> reading;
  for (std::size_t done = 0; done < count; ++done, reading.pop_front()) {
    while (reading.size() < std::min(at_once, count - done))
      reading.push_back(std::async(read_host, location.summaries[done + reading.size()], count, TimeRange{}));
    try {
      hosts.push_back({.summary = location.summaries[done], .run = reading.front().get()});
    } catch (const Error& error) {
      unreadable.emplace_back(error.what());
    }
  }
  if (hosts.empty()) throw bad_input(unreadable.front());
  const bool was_requeued = hosts.front().run.start.attempt != hosts.back().run.start.attempt;
  Run run = range == TimeRange{} || was_requeued ? join_whole(std::move(hosts), range)
                                                 : join_excerpts(std::move(hosts), range);
  std::ranges::move(unreadable, std::back_inserter(run.missing));
  return run;
}

void reprice(Run& run, double usd_per_hour) {
  if (run.machine && run.machine->is_rented())
    throw bad_input(run.start.name +
                    " ran on a rented machine, whose price is known. Use `whatif --price` to try another price");
  run.start.usd_per_hour = usd_per_hour;
  for (OtherHost& host : run.other_hosts) host.start.usd_per_hour = usd_per_hour;
}

}  // namespace

Run open_run(const RunLocation& location, TimeRange range) {
  Run run = location.summaries.size() == 1 ? read_run(location.summaries.front(), range) : join_hosts(location, range);
  run.start.name = location.name;
  attach_machine(run, read_machine(location.folder()));
  if (run.is_excerpt && run.intervals.empty()) {
    throw bad_input(std::format("nothing was recorded in that time range; {} runs from 0 to {}", location.name,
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
  return analyze(open_run(location, range), open_detail(location.summaries.front()));
}

Report open_report(const RunLocation& location, TimeRange range, Figure usd_per_hour) {
  Run run = open_run(location, range);
  if (usd_per_hour) reprice(run, *usd_per_hour);
  Report report = analyze(run, open_detail(location.summaries.front())).report;
  if ((report.verdict.cause == Cause::hang || report.verdict.cause == Cause::out_of_memory ||
       was_stopped_by_a_rule(run)) &&
      range.to == TimeRange{}.to)
    report.stacks = read_latest_stacks(location);
  return report;
}

}  // namespace stallwatch
