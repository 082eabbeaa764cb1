// Passes a pipeline's own totals to the same analysis that a report uses.
#include <stallwatch/attribution.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>

#include "analysis/facts/pipeline.hpp"

namespace {

using namespace stallwatch;

Totals gather(Nanos wall_ns, std::span<const stallwatch_stage_totals> stages,
              std::span<const stallwatch_channel_totals> channels) {
  Totals totals{.end_ns = wall_ns, .covered_ns = wall_ns};
  for (const stallwatch_stage_totals& stage : stages) {
    totals.stages.push_back({.name = stage.name,
                             .replicas = stage.replicas,
                             .alive_ns = stage.alive_ns,
                             .cpu_ns = stage.cpu_ns,
                             .wait_ns = {stage.starved_ns, stage.blocked_ns}});
  }
  for (const auto& [index, channel] : channels | std::views::enumerate) {
    const std::int64_t id = index + 1;
    totals.channels.push_back({.id = id, .capacity = channel.capacity, .end_ns = wall_ns, .item_ns = channel.item_ns});
    totals.links.push_back({.channel = id, .stage = channel.producer, .puts = channel.puts});
    totals.links.push_back({.channel = id, .stage = channel.consumer, .gets = channel.gets});
  }
  sort_rows(totals);
  return totals;
}

stallwatch_stage_figures figures_of(const StageReport& stage) {
  const auto known = [](Figure figure) { return figure.value_or(NAN); };
  return {.items = stage.items.value_or(0),
          .cpu_ms_per_item = known(stage.cpu_ms_per_item),
          .exec_ms_per_item = known(stage.exec_ms_per_item),
          .stall_ms_per_item = known(stage.stall_ms_per_item),
          .starved_share = known(stage.starved_share),
          .blocked_share = known(stage.blocked_share),
          .cpu_share = known(stage.cpu_share),
          .exec_share = known(stage.exec_share),
          .cpu_pct_of_pipeline = known(stage.cpu_pct_of_pipeline),
          .in_fill_pct = known(stage.in_fill_pct),
          .out_fill_pct = known(stage.out_fill_pct),
          .pressure = known(stage.pressure)};
}

}  // namespace

ptrdiff_t stallwatch_attribute(int64_t wall_ns, const stallwatch_stage_totals* stages, size_t stage_count,
                               const stallwatch_channel_totals* channels, size_t channel_count,
                               stallwatch_stage_figures* figures) noexcept try {
  const Totals totals = gather(wall_ns, {stages, stage_count}, {channels, channel_count});
  const PipelineReport pipeline = measure_pipeline(totals, totals);
  std::vector<const StageReport*> reports;
  for (const stallwatch_stage_totals& stage : std::span(stages, stage_count)) {
    reports.push_back(&*std::ranges::find(pipeline.stages, stage.name, &StageReport::name));
    *figures++ = figures_of(*reports.back());
  }
  const StageReport* pressed = most_pressed(reports);
  return pressed != nullptr && pressed->items ? std::ranges::find(reports, pressed) - reports.begin() : -1;
} catch (const std::bad_alloc&) {
  return -1;
}
