#include "timeline/totals.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace stallwatch {
namespace {

void add(std::optional<std::int64_t>& into, const std::optional<std::int64_t>& more) {
  if (more) into = into.value_or(0) + *more;
}

void update(std::optional<std::int64_t>& into, const std::optional<std::int64_t>& later) {
  if (later) into = later;
}

void merge(StageTotals& into, const StageTotals& later) {
  into.replicas = std::max(into.replicas, later.replicas);
  into.sampled = std::min(into.sampled, later.sampled);
  into.alive_ns += later.alive_ns;
  into.cpu_ns += later.cpu_ns;
  into.run_queue_ns += later.run_queue_ns;
  into.helper_cpu_ns += later.helper_cpu_ns;
  into.helper_run_queue_ns += later.helper_run_queue_ns;
  into.busiest_ns += later.busiest_ns;
  add_each(into.wait_ns, later.wait_ns);
  add_each(into.seen_ns, later.seen_ns);
  into.task_items += later.task_items;
  into.calls += later.calls;
  into.background = std::min(into.background, later.background);
  into.on_channel = std::max(into.on_channel, later.on_channel);
  into.polling_input_ns += later.polling_input_ns;
  into.polling_output_ns += later.polling_output_ns;
  into.steps += later.steps;
  into.device_wait_ns += later.device_wait_ns;
  into.allowed_cores = std::max(into.allowed_cores, later.allowed_cores);
}

void merge(ChannelTotals& into, const ChannelTotals& later) {
  into.name = later.name;
  into.capacity = later.capacity;
  into.end_ns = later.end_ns;
  into.item_ns += later.item_ns;
  into.nonempty_ns += later.nonempty_ns;
}

void merge(LinkTotals& into, const LinkTotals& later) {
  into.puts += later.puts;
  into.gets += later.gets;
  into.missed_puts += later.missed_puts;
  into.missed_gets += later.missed_gets;
}

void merge(RangeTotals& into, const RangeTotals& later) {
  into.count += later.count;
  into.total_ns += later.total_ns;
  into.durations.merge(later.durations);
  into.self_ns += later.self_ns;
  into.pool_cpu_ns += later.pool_cpu_ns;
  if (!later.stage.empty()) into.stage = later.stage;
}

void merge(LoopTotals& into, const LoopTotals& later) {
  into.stage = later.stage;
  into.iterations += later.iterations;
  into.total_ns += later.total_ns;
  into.durations.merge(later.durations);
  into.planned = later.planned;
  into.position = later.position;
}

void merge(LineTotals& into, const LineTotals& later) {
  into.samples += later.samples;
  into.weight_ns += later.weight_ns;
}

void merge(JobTotals& into, const JobTotals& later) {
  into.events += later.events;
  into.dropped_events += later.dropped_events;
  into.steps += later.steps;
  into.step_items += later.step_items;
  into.probe_ns += later.probe_ns;
  into.recorder_cpu_ns += later.recorder_cpu_ns;
  into.cores = std::max(into.cores, later.cores);
  update(into.quota_millicores, later.quota_millicores);
  add(into.quota_periods, later.quota_periods);
  add(into.throttled_periods, later.throttled_periods);
  add(into.throttled_ns, later.throttled_ns);
  into.peak_rss_bytes = std::max(into.peak_rss_bytes, later.peak_rss_bytes);
  update(into.memory_limit_bytes, later.memory_limit_bytes);
  into.profiled_ns += later.profiled_ns;
  into.unpaired_ranges += later.unpaired_ranges;
  add(into.idle_core_ns, later.idle_core_ns);
  into.initial_cores = std::max(into.initial_cores, later.initial_cores);
  if (later.open_files > into.open_files) {
    into.open_files = later.open_files;
    into.open_file_limit = later.open_file_limit;
  }
  add(into.disk_read_bytes, later.disk_read_bytes);
  add(into.disk_written_bytes, later.disk_written_bytes);
}

constexpr auto kByKey = [](const auto& a, const auto& b) { return a.key() < b.key(); };

template <class Row>
void merge_rows(std::vector<Row>& into, const std::vector<Row>& later) {
  const auto known = static_cast<std::ptrdiff_t>(into.size());
  std::ptrdiff_t place = 0;
  for (const Row& row : later) {
    const auto is_found = [&] { return place < known && into.begin()[place].key() == row.key(); };
    // Most often the matching row is the next one.
    const bool is_next = is_found();
    if (!is_next) place = std::lower_bound(into.begin(), into.begin() + known, row, kByKey) - into.begin();
    if (is_next || is_found()) {
      merge(into.begin()[place++], row);
    } else {
      into.push_back(row);
    }
  }
  std::inplace_merge(into.begin(), into.begin() + known, into.end(), kByKey);
}

}  // namespace

void merge(MetricTotals& into, const MetricTotals& later) {
  into.count += later.count;
  into.nonfinite += later.nonfinite;
  into.last = later.last;
  into.min = std::fmin(into.min, later.min);
  into.max = std::fmax(into.max, later.max);
  into.last_step = later.last_step;
  update(into.last_finite_step, later.last_finite_step);
}

void merge(RankTotals& into, const RankTotals& later) {
  const auto began_ns = into.began_ns;
  // If two processes have the same rank, such as a job and its helper, keep the state of the one that is stepping.
  if (later.stepped_at_ns >= into.stepped_at_ns) static_cast<RankState&>(into) = later;
  into.began_ns = began_ns ? began_ns : later.began_ns;
  add_each(into.phase_ns, later.phase_ns);
  into.steps += later.steps;
  into.skipped_steps += later.skipped_steps;
  into.samples += later.samples;
  into.tokens += later.tokens;
  into.cold_ns += later.cold_ns;
  add_each(into.warm_ns, later.warm_ns);
  into.warm_steps += later.warm_steps;
  into.warm_samples += later.warm_samples;
  into.warm_tokens += later.warm_tokens;
  add(into.warm_padding, later.warm_padding);
  into.profiled_steps += later.profiled_steps;
  into.steps_after_profile += later.steps_after_profile;
  into.after_profile_ns += later.after_profile_ns;
  into.step_durations.merge(later.step_durations);
  for (std::size_t phase = 0; phase < kPhases; ++phase) {
    if (later.pauses[phase] == 0) continue;
    if (into.pauses[phase] == 0) into.first_pause_at[phase] = later.first_pause_at[phase];
    into.last_pause_at[phase] = later.last_pause_at[phase];
    into.pauses[phase] += later.pauses[phase];
  }
}

void merge(Totals& into, const Totals& later) {
  if (into.covered_ns == 0) into.begin_ns = later.begin_ns;
  into.end_ns = later.end_ns;
  into.covered_ns += later.covered_ns;
  add_rows(into, later);
}

void add_rows(Totals& into, const Totals& more) {
  merge(into.job, more.job);
  for_each_list([&](auto list) { merge_rows(into.*list, more.*list); });
}

void merge_beside(Totals& into, const Totals& other) {
  const Totals own{.job = into.job, .stages = into.stages};
  add_rows(into, other);
  into.job.profiled_ns = std::max(own.job.profiled_ns, other.job.profiled_ns);
  for (const auto figure : {&JobTotals::cores, &JobTotals::initial_cores, &JobTotals::quota_millicores,
                            &JobTotals::peak_rss_bytes, &JobTotals::memory_limit_bytes}) {
    into.job.*figure = own.job.*figure;
    add(into.job.*figure, other.job.*figure);
  }
  for (StageTotals& stage : into.stages) {
    const auto replicas_in = [&](const Totals& host) {
      const StageTotals* row = find_stage(host, stage.name);
      return row != nullptr ? row->replicas : 0;
    };
    stage.replicas = replicas_in(own) + replicas_in(other);
  }
}

const StageTotals* find_stage(const Totals& totals, const std::string& name) {
  const auto stage = std::ranges::lower_bound(totals.stages, name, {}, &StageTotals::name);
  return stage != totals.stages.end() && stage->name == name ? &*stage : nullptr;
}

void merge_neighbours(std::vector<Totals>& intervals, Nanos longest, std::int64_t last_few) {
  std::vector<Totals> fewer;
  for (auto left = std::ssize(intervals); Totals& interval : intervals) {
    if (left-- > last_few && !fewer.empty() && interval.end_ns - fewer.back().begin_ns <= longest) {
      merge(fewer.back(), interval);
    } else {
      fewer.push_back(std::move(interval));
    }
  }
  intervals = std::move(fewer);
}

void sort_rows(Totals& totals) {
  for_each_list([&](auto list) { std::ranges::sort(totals.*list, kByKey); });
}

}  // namespace stallwatch
