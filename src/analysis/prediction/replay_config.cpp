#include "analysis/prediction/replay_config.hpp"

#include "analysis/facts/server.hpp"
#include "analysis/prediction/saving.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// Returns the stage whose items mark the job's progress.
const StageReport* pacer_of(const Facts& facts) {
  if (facts.loop) return facts.loop->stage(kTrainer);
  return facts.limit ? &facts.limit->stage : nullptr;
}

double device_busy_share(const Facts& facts) { return facts.device ? facts.device->shares.busy : 0; }

}  // namespace

std::optional<Decline> find_obstacle(const Facts& facts) {
  using Why = Decline::Why;
  constexpr Nanos kShortest = 500 * kMillisecond;
  const Totals& steady = facts.steady;
  if (facts.run.start.source != Source::run) return {{.why = Why::not_started_by_run}};
  if (!facts.run.other_hosts.empty()) return {{.why = Why::several_hosts}};
  if (find_value(facts.measured.run.settings, "green_threads")) return {{.why = Why::green_threads}};
  if (steady.covered_ns < kShortest) return {{.why = Why::short_stretch, .amount = seconds(steady.covered_ns)}};
  if (steady.job.dropped_events > 0)
    return {{.why = Why::dropped_events, .amount = static_cast<double>(steady.job.dropped_events)}};
  if (steady.job.steps == 0 && !serving_part(facts.run.intervals).empty()) return {{.why = Why::server}};
  if (facts.measured.maps_are_the_job) return {{.why = Why::maps}};
  if (is_asynchronous(facts)) return {{.why = Why::unmeasured_device, .subject = "JAX's device"}};
  const StageReport* pacer = pacer_of(facts);
  if (pacer == nullptr) return {{.why = Why::no_bottleneck}};
  if (pacer->sampled) return {{.why = Why::no_hooks, .subject = pacer->name}};
  Nanos waited = 0;
  for (const StageTotals& stage : steady.stages) waited += stage.device_wait_ns;
  if (ratio(waited, steady.covered_ns) >= 0.02) return std::nullopt;
  if (device_busy_share(facts) >= 0.9) return {{.why = Why::saturated_gpu}};
  const std::string device = find_value(facts.measured.run.settings, "device").value_or("cpu");
  if (device != "cpu" && device_busy_share(facts) == 0) return {{.why = Why::unmeasured_device, .subject = device}};
  return std::nullopt;
}

replay::ReplayConfig make_replay_config(const Facts& facts) {
  const StageReport& pacer = *pacer_of(facts);
  replay::ReplayConfig config{.flow = {pacer.name},
                              .pacer = pacer.name,
                              .trains = facts.loop.has_value(),
                              .device_busy = device_busy_share(facts)};
  config.tensors_per_batch = parse_integer(find_value(facts.measured.run.settings, "tensors_per_batch").value_or(""));
  const RunSummary& run = facts.measured.run;
  if (find_value(run.settings, "device") == "cpu") config.trainer_threads = current_count(run, Setting::threads);
  config.has_fixed_threads = find_value(run.settings, "thread_variable").has_value();
  for (const StageReport& stage : facts.pipeline.stages) {
    // With no channel to go by, the job waits for whatever computes all along.
    const bool computes =
        !stage.background && stage.time.computing + stage.time.core_wait + stage.time.gil + stage.time.lock >= 0.5;
    const bool loads = stage.name == kLoader || stage.name == kEvaluationLoader;
    if (pacer.carries_items ? stage.carries_items : computes && !config.trains) config.flow.insert(stage.name);
    if (config.trains && loads) config.flow.insert(stage.name);
  }
  for (const ChannelTotals& channel : facts.whole.channels) {
    if (channel.capacity > 0) config.channels[static_cast<ChannelId>(channel.id)].capacity = channel.capacity;
  }
  for (const ChannelReport& channel : facts.pipeline.channels) {
    for (const std::int64_t id : channel.ids) config.channels[static_cast<ChannelId>(id)].name = channel.name;
  }
  return config;
}

}  // namespace stallwatch
