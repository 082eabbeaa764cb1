#include "analysis/facts/throughput.hpp"

#include <algorithm>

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

std::optional<Throughput> measure_throughput(const Totals& whole, const Totals& steady,
                                             const PipelineReport& pipeline) {
  const auto rate = [&](std::int64_t count) {
    return count > 0 ? Figure(ratio(count, seconds(steady.covered_ns))) : std::nullopt;
  };
  if (whole.job.steps > 0) {
    return Throughput{.unit = "step",
                      .count = whole.job.steps,
                      .per_s = rate(steady.job.steps),
                      .samples_per_s = rate(steady.job.step_items)};
  }
  const Wiring wiring(pipeline.channels);
  const StageReport* stage = last_stage(pipeline, wiring);
  if (stage == nullptr) return std::nullopt;
  const std::int64_t count = stage->items.value_or(0);
  std::int64_t in_steady = count_items(steady, stage->name, wiring).value_or(0);
  // A map's results are collected in one go at its end; they were made during the steady stretch.
  if (in_steady * 2 < count && stage->time.busy() < 0.5)
    in_steady = std::max(in_steady, items_sent_to(*stage, steady, wiring));
  return Throughput{.unit = "item", .count = count, .per_s = rate(in_steady)};
}

}  // namespace stallwatch
