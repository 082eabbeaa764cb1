#include "analysis/facts/throughput.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/facts/graph.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// The consumer that feeds no other, or in a loop the one that the items come back to.
const StageReport* last_stage(const PipelineReport& pipeline, const Wiring& wiring) {
  const auto joins = [](const ChannelReport* channel) { return joins_stages(*channel); };
  const auto rank = [&](const StageReport& stage) {
    const bool consumes = std::ranges::any_of(wiring.inputs(stage.name), joins);
    const bool produces = std::ranges::any_of(wiring.outputs(stage.name), joins);
    const bool is_sink = consumes && !produces;
    const bool is_at_work = !pipeline.channels.empty() || stage.time.busy() > 0;  // not only at start-up
    const bool is_a_monitor = stage.background && !stage.carries_items && (consumes || produces);
    return std::tuple{stage.items.has_value(),
                      is_at_work,
                      !is_a_monitor,
                      is_sink,
                      consumes,
                      is_sink || !consumes ? stage.items : std::nullopt};
  };
  const auto last = std::ranges::max_element(pipeline.stages, {}, rank);
  return last != pipeline.stages.end() && last->items ? &*last : nullptr;
}

std::int64_t items_sent_to(const StageReport& stage, const Totals& steady, const Wiring& wiring) {
  std::int64_t items = 0;
  for (const ChannelReport* channel : wiring.inputs(stage.name)) {
    for (const std::int64_t id : channel->ids) {
      for (const LinkTotals& link : std::ranges::equal_range(steady.links, id, {}, &LinkTotals::channel))
        items += link.puts;
    }
  }
  return items;
}

}  // namespace

Figure relative_error(std::span<const Totals> intervals, const std::function<double(const Totals&)>& rate_in) {
  constexpr std::size_t kMostSlices = 10;
  constexpr std::size_t kFewestSlices = 3;
  if (intervals.empty()) return std::nullopt;
  const Nanos begin = intervals.front().begin_ns;
  const Nanos length = intervals.back().end_ns - begin;
  std::vector<Totals> slices(kMostSlices);
  for (const Totals& interval : intervals) {
    const double place = ratio(interval.begin_ns + (interval.covered_ns / 2) - begin, length);
    merge(slices[std::min(static_cast<std::size_t>(std::max(place, 0.0) * kMostSlices), kMostSlices - 1)], interval);
  }
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const Totals& slice : slices) {
    const double rate = rate_in(slice);
    if (rate <= 0) continue;
    ++count;
    sum += std::log(rate);
    squares += std::log(rate) * std::log(rate);
  }
  if (count < kFewestSlices) return std::nullopt;
  const double freedom = count - 1;
  const double students_t = 1.96 + (2.4 / freedom) + (4.5 / (freedom * freedom));
  return students_t * std::sqrt(std::max(squares - (sum * sum / count), 0.0) / freedom / count);
}

std::optional<Throughput> measure_throughput(const Totals& whole, std::span<const Totals> steady_intervals,
                                             const Totals& steady, const PipelineReport& pipeline) {
  const auto rate = [&](std::int64_t count) {
    return count > 0 ? Figure(ratio(count, seconds(steady.covered_ns))) : std::nullopt;
  };
  if (whole.job.steps > 0) {
    return Throughput{.unit = "step",
                      .count = whole.job.steps,
                      .per_s = rate(steady.job.steps),
                      .samples_per_s = rate(steady.job.step_items),
                      .relative_error = relative_error(steady_intervals, [](const Totals& slice) {
                        return ratio(std::max(slice.job.step_items, slice.job.steps), slice.covered_ns);
                      })};
  }
  const Wiring wiring(pipeline.channels);
  const StageReport* stage = last_stage(pipeline, wiring);
  if (stage == nullptr) return std::nullopt;
  const std::int64_t count = stage->items.value_or(0);
  std::int64_t in_steady = count_items(steady, stage->name, wiring).value_or(0);
  // A map's results are collected in one go at its end; they were made during the steady stretch.
  if (in_steady * 2 < count && stage->time.busy() < 0.5)
    in_steady = std::max(in_steady, items_sent_to(*stage, steady, wiring));
  return Throughput{.unit = "item",
                    .count = count,
                    .per_s = rate(in_steady),
                    .relative_error = relative_error(steady_intervals, [&](const Totals& slice) {
                      return ratio(std::max(count_items(slice, stage->name, wiring).value_or(0),
                                            items_sent_to(*stage, slice, wiring)),
                                   slice.covered_ns);
                    })};
}

}  // namespace stallwatch
