#include "analysis/facts/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "analysis/facts/flow.hpp"
#include "analysis/facts/graph.hpp"
#include "analysis/facts/hot_lines.hpp"
#include "analysis/facts/parts.hpp"
#include "analysis/facts/time_split.hpp"
#include "analysis/units.hpp"
#include "events/phase.hpp"

namespace stallwatch {
namespace {

Nanos cpu_of(const StageTotals& stage) { return stage.cpu_ns + stage.helper_cpu_ns; }

// Time inside the stage: all but its waits for input and for other threads to finish.
Nanos exec_of(const StageTotals& stage) {
  const Nanos inside = stage.alive_ns - stage.waited(WaitReason::get) - stage.waited(WaitReason::future) -
                       stage.waited(WaitReason::join);
  return inside - std::max<Nanos>(std::min(inside - stage.cpu_ns, stage.seen(Activity::requests)), 0);
}

// Each item may pass through several models, so those of the one that takes longest.
std::int64_t count_calls(const Totals& totals, const StageTotals& stage) {
  if (stage.calls == 0) return 0;
  const auto is_its_call = [&](const RangeTotals& range) { return range.is_call != 0 && range.stage == stage.name; };
  const auto longest = std::ranges::max_element(
      totals.ranges, {}, [&](const RangeTotals& range) { return is_its_call(range) ? range.total_ns : 0; });
  return longest != totals.ranges.end() && is_its_call(*longest) ? std::min(longest->count, stage.calls) : stage.calls;
}

void add_fills(StageReport& stage, const Wiring& wiring) {
  Figure emptiest_input;
  Figure fullest_output;
  for (const ChannelReport* channel : wiring.inputs(stage.name)) {
    if (joins_stages(*channel))
      emptiest_input = std::min(emptiest_input.value_or(INFINITY), channel->pressure_fill_pct);
  }
  for (const ChannelReport* channel : wiring.outputs(stage.name)) {
    if (joins_stages(*channel)) fullest_output = std::max(fullest_output.value_or(0), channel->pressure_fill_pct);
  }
  if (!emptiest_input && !fullest_output) return;
  stage.in_fill_pct = emptiest_input.value_or(100);
  stage.out_fill_pct = fullest_output.value_or(0);
  stage.pressure = emptiest_input.value_or(100) - fullest_output.value_or(0);
}

void add_steady_figures(StageReport& stage, const Totals& steady, const TimeSplitter& split_time,
                        const Wiring& wiring) {
  stage.time = {.idle = 1};
  const StageTotals* totals = find_stage(steady, stage.name);
  if (totals == nullptr) return;
  stage.time = split_time(*totals);
  stage.hot_lines = find_hot_lines(steady, stage.name);
  if (stage.name != kTrainer) stage.parts = split_into_parts(steady, *totals, stage.time);  // it has phases
  stage.cores_used = ratio(cpu_of(*totals), steady.covered_ns);
  if (totals->seen(Activity::python) + totals->seen(Activity::gil) > 0) {
    stage.gil_share = std::min(ratio(totals->seen(Activity::python), steady.covered_ns), 1.0);
  }
  if (const auto items = count_items(steady, stage.name, wiring)) {
    const double busy_s = stage.time.busy() * static_cast<double>(totals->replicas) * seconds(steady.covered_ns);
    stage.busy_ms_per_item = ratio(1000 * busy_s, *items);
  }
}

StageReport measure_stage(const StageTotals& totals, const Totals& whole, const TimeSplitter& split_time,
                          const Wiring& wiring) {
  StageReport stage{.name = totals.name,
                    .replicas = totals.replicas,
                    .sampled = totals.sampled != 0,
                    .background = totals.background != 0,
                    .items = count_items(whole, totals.name, wiring),
                    .cpu_share = ratio(cpu_of(totals), whole.covered_ns),
                    .exec_share = ratio(exec_of(totals), whole.covered_ns)};
  if (stage.items) {
    const auto ms_per_item = [&](Nanos time) { return ratio(time, *stage.items) / kMillisecond; };
    stage.cpu_ms_per_item = ms_per_item(cpu_of(totals));
    stage.exec_ms_per_item = ms_per_item(exec_of(totals));
    stage.stall_ms_per_item = ms_per_item(std::max<Nanos>(exec_of(totals) - cpu_of(totals), 0));
  }
  if (!stage.sampled) {
    const TimeSplit split = split_time(totals);
    stage.starved_share = split.starved;
    stage.blocked_share = split.blocked;
  }
  add_fills(stage, wiring);
  return stage;
}

}  // namespace

std::optional<std::int64_t> count_items(const Totals& totals, const std::string& stage, const Wiring& wiring) {
  const StageTotals* row = find_stage(totals, stage);
  if (row == nullptr) return std::nullopt;
  const auto moved_on = [&](const Wiring::Side& side, std::int64_t LinkTotals::* moves) {
    std::int64_t moved = 0;
    for (const ChannelReport* channel : side) {
      for (const std::int64_t id : channel->ids) {
        const auto link = std::ranges::lower_bound(totals.links, std::tie(id, stage), {}, &LinkTotals::key);
        if (link != totals.links.end() && link->key() == std::tie(id, stage)) moved += (*link).*moves;
      }
    }
    return moved;
  };
  const std::int64_t taken = moved_on(wiring.inputs(stage), &LinkTotals::gets);
  const std::int64_t made = moved_on(wiring.outputs(stage), &LinkTotals::puts);
  const auto loop = std::ranges::find(totals.loops, stage, &LoopTotals::stage);
  const std::int64_t iterations = loop != totals.loops.end() ? loop->iterations : 0;
  const std::int64_t calls = count_calls(totals, *row);
  // A stage that is an endless loop in a pool is one task, with many items.
  for (const std::int64_t count : {std::max(row->task_items, taken), made, row->steps, iterations, calls}) {
    if (count > row->replicas) return count;
  }
  const std::int64_t few = std::max({row->task_items, taken, made, row->steps, iterations, calls});
  return few > 0 ? std::optional(few) : std::nullopt;
}

PipelineReport measure_pipeline(const Totals& whole, const Totals& steady) {
  PipelineReport pipeline{.channels = find_channels(whole, steady)};
  const Nanos all_cpu = std::ranges::fold_left(whole.stages | std::views::transform(cpu_of), Nanos{0}, std::plus{});
  const Wiring wiring(pipeline.channels);
  const TimeSplitter split_whole(whole);
  const TimeSplitter split_steady(steady);
  for (const StageTotals& totals : whole.stages) {
    StageReport stage = measure_stage(totals, whole, split_whole, wiring);
    if (all_cpu > 0) stage.cpu_pct_of_pipeline = 100 * ratio(cpu_of(totals), all_cpu);
    add_steady_figures(stage, steady, split_steady, wiring);
    pipeline.stages.push_back(std::move(stage));
  }
  sort_by_flow(pipeline.stages, pipeline.channels);
  mark_main_flow(pipeline, steady);
  return pipeline;
}

const StageReport* most_pressed(const std::vector<const StageReport*>& stages) {
  auto ran = stages | std::views::filter([](const StageReport* stage) { return stage->items || stage->cpu_share > 0; });
  const auto best = std::ranges::max_element(
      ran, {}, [](const StageReport* stage) { return std::pair{stage->pressure, stage->cpu_share}; });
  return best != ran.end() ? *best : nullptr;
}

}  // namespace stallwatch
