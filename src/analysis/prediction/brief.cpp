#include "analysis/prediction/brief.hpp"

#include <format>

#include "analysis/serving/server.hpp"
#include "analysis/steady.hpp"
#include "analysis/training/loop.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

bool trains(const Report& report) { return report.training && !report.training->by_rank.empty(); }

const StageReport* pacer_of(const Report& report) {
  const auto stage = std::ranges::find_if(report.stages, [&](const StageReport& each) {
    return each.name == (trains(report) ? kTrainer : report.verdict.stage.value_or(""));
  });
  return stage != report.stages.end() ? &*stage : nullptr;
}

std::string find_device_obstacle(const Groundwork& ground, const Totals& steady) {
  constexpr double kSaturated = 0.9;
  Nanos waited = 0;
  for (const StageTotals& stage : steady.stages) waited += stage.device_wait_ns;
  if (ratio(waited, steady.covered_ns) >= 0.02) return "";
  if (ground.device_busy >= kSaturated)
    return "the GPU is always busy and the host is never seen waiting for it, so the host's own time is hidden in its "
           "launches";
  const std::string device = find_value(ground.report.run.settings, "device").value_or("cpu");
  return device != "cpu" && ground.device_busy == 0 ? "the work on " + device + " was not measured" : "";
}

}  // namespace

std::string find_obstacle(const Groundwork& ground) {
  constexpr Nanos kShortest = 500 * kMillisecond;
  if (ground.run.start.source != Source::run)
    return "only a job started under run records what its threads hand each other";
  if (!ground.run.other_hosts.empty()) return "a run on several hosts is not replayed";
  const Totals steady = sum_of(ground.steady);
  if (steady.covered_ns < kShortest)
    return std::format("{} of steady work is too short; a second or two would do",
                       format_duration(seconds(steady.covered_ns)));
  if (steady.job.dropped_events > 0)
    return std::format("{} events were dropped, so the record has holes; --from and --to can choose a part without",
                       steady.job.dropped_events);
  if (steady.job.steps == 0 && !serving_part(ground.run.intervals).empty())
    return "a server's pace is set by requests that are not in the record";
  const StageReport* pacer = pacer_of(ground.report);
  if (pacer == nullptr) return "no stage was seen to set the pace";
  if (pacer->sampled)
    return std::format("{} has no hooks, so its waits for other threads are not in the record", pacer->name);
  return find_device_obstacle(ground, steady);
}

replay::ReplayConfig write_brief(const Groundwork& ground) {
  const Report& report = ground.report;
  const StageReport& pacer = *pacer_of(report);
  replay::ReplayConfig brief{
      .flow = {pacer.name}, .pacer = pacer.name, .trains = trains(report), .device_busy = ground.device_busy};
  brief.tensors_per_batch = parse_integer(find_value(report.run.settings, "tensors_per_batch").value_or(""));
  for (const StageReport& stage : report.stages) {
    // With no channel to go by, the job waits for whatever computes all along.
    const bool computes =
        !stage.background && stage.time.computing + stage.time.core_wait + stage.time.gil + stage.time.lock >= 0.5;
    const bool loads = stage.name == kLoader || stage.name == kEvaluationLoader;
    if (pacer.carries_items ? stage.carries_items : computes && !brief.trains) brief.flow.insert(stage.name);
    if (brief.trains && loads) brief.flow.insert(stage.name);
  }
  for (const ChannelTotals& channel : ground.whole.channels) {
    if (channel.capacity > 0) brief.channels[static_cast<ChannelId>(channel.id)].capacity = channel.capacity;
  }
  for (const ChannelReport& channel : report.channels) {
    for (const std::int64_t id : channel.ids) brief.channels[static_cast<ChannelId>(id)].name = channel.name;
  }
  return brief;
}

}  // namespace stallwatch
