#include "analysis/facts/facts.hpp"

#include <algorithm>

#include "analysis/facts/compiles.hpp"
#include "analysis/facts/generation.hpp"
#include "analysis/facts/gpus.hpp"
#include "analysis/facts/imported_logs.hpp"
#include "analysis/facts/maps.hpp"
#include "analysis/facts/memory.hpp"
#include "analysis/facts/metrics.hpp"
#include "analysis/facts/models.hpp"
#include "analysis/facts/outcome.hpp"
#include "analysis/facts/parts.hpp"
#include "analysis/facts/profile.hpp"
#include "analysis/facts/progress.hpp"
#include "analysis/facts/quality.hpp"
#include "analysis/facts/server.hpp"
#include "analysis/facts/throughput.hpp"
#include "analysis/facts/unjudged.hpp"
#include "analysis/facts/usage.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// Chooses the warm steps, else the time under load, generating or mapping, else one thread's loop, else the flow of
// items.
Intervals choose_stretch(const Run& run, Totals& whole) {
  if (!has_a_recorder(run)) return run.intervals;
  if (const auto steps = training_part(run.intervals); !steps.empty()) return steps;
  if (const auto served = serving_part(run.intervals); !served.empty() && whole.job.steps == 0) return served;
  for (const auto find_part : {generating_part, mapping_part}) {
    if (const auto part = find_part(run.intervals, whole); !part.empty()) return part;
  }
  const auto serial = whole.job.steps == 0 ? serial_part(run.intervals, whole) : Intervals{};
  if (serial.empty()) {
    const auto flow = steady_part(run.intervals);
    return flow.size() == run.intervals.size() ? after_imports(device_part(flow)) : flow;
  }
  // Whatever went through the channels, such as weights being loaded, was no item of that loop.
  whole.channels.clear();
  whole.links.clear();
  return serial;
}

std::vector<const RankTotals*> ranks_with_phases(const Totals& whole) {
  std::vector<const RankTotals*> ranks;
  for (const RankTotals& rank : whole.ranks) {
    if (rank.began_ns) ranks.push_back(&rank);
  }
  // A launcher that made an optimizer before it started the ranks is none of them.
  if (ranks.size() > 1 && ranks.front()->rank == kNoRank && ranks.front()->steps == 0) ranks.erase(ranks.begin());
  return std::ranges::any_of(ranks, [](const RankTotals* rank) { return rank->steps > 0; }) ? ranks : decltype(ranks){};
}

void add_training(Measurements& measured, const TrainingLoop& loop) {
  const RankTotals* slow = slow_rank(loop);
  const RankTotals& lead = slow != nullptr ? *slow : loop.first();
  measured.throughput = measure_step_rate(loop, lead);
  const Training& training = measured.training.emplace(measure_training(loop, lead));
  for (StageReport& stage : measured.stages) {
    // While a loader runs inside its thread, the trainer is as starved as if it waited for workers.
    const Figure input = training.by_rank[training.lead].phases[index_of(Phase::input)];
    if (stage.name == kTrainer && current_count(measured.run, Setting::num_workers) == 0)
      stage.starved_share = std::max(stage.starved_share, input);
  }
  measured.quality.missing_ranks = training.ranks - std::ssize(loop.ranks);
  if (measured.run.state == "finished") measured.unjudged = find_time_after_steps(loop.run.intervals);
}

void add_plain_steps(Measurements& measured, const Run& run, const Totals& whole) {
  measured.training = measure_plain_steps(run, measured.run, whole);
  if (!measured.training) return;
  if (measured.throughput) measured.throughput->unit = "step";
  measured.quality.lacks_phases = measured.run.versions.size() > 1 || whole.job.steps == 0;
}

void add_device(Measurements& measured, const DeviceView& device) {
  const double busy = device.shares.busy;
  measured.gpu_time = {.rank = device.others.empty() ? std::nullopt : std::optional(device.rank),
                       .is_timed = device.timed.has_value(),
                       .busy = busy,
                       .idle = device.shares.idle};
  if (std::ranges::contains(measured.stages, "gpu", &StageReport::name)) return;
  StageReport& stage = measured.stages.emplace_back(StageReport{
      .name = "gpu", .replicas = std::ssize(device.others) + 1, .sampled = !device.timed, .carries_items = true});
  stage.exec_share = busy * static_cast<double>(stage.replicas);
  stage.starved_share = 1 - busy;
  stage.time = {.computing = busy, .starved = 1 - busy};
  if (const auto& throughput = measured.throughput; throughput && throughput->per_s) {
    stage.items = throughput->count;
    stage.exec_ms_per_item = stage.busy_ms_per_item = 1000 * busy / *throughput->per_s;
  }
}

Seconds judged_stretch(const Facts& facts) {
  if (const TrainingLoop* loop = facts.steady_loop()) {
    const double end_s = seconds(loop->first().stepped_at_ns);
    return {.from = std::max(end_s - warm_s(loop->first()), 0.0), .to = end_s};
  }
  return {.from = seconds(facts.steady.begin_ns), .to = seconds(facts.steady.end_ns)};
}

}  // namespace

Facts::Facts(const Run& recorded) : run(recorded), whole(sum_of(run.intervals)) {
  const auto is_a_side_loop = [main_loop = find_main_loop(whole)](const LoopTotals& each) {
    return each.name != main_loop;
  };
  std::erase_if(whole.loops, is_a_side_loop);
  steady_intervals = beside_profiles(choose_stretch(run, whole));
  steady = sum_of(steady_intervals);
  std::erase_if(steady.loops, is_a_side_loop);
  pipeline = measure_pipeline(whole, steady);
  if (const auto found = steady.covered_ns >= kShortestJudged ? find_limit(steady, pipeline) : std::nullopt)
    limit.emplace(*found);
  measured.run = summarize_run(run);
  measured.throughput = measure_throughput(whole, steady, pipeline);
  measured.stages = pipeline.stages;
  measured.channels = pipeline.channels;
  measured.ranges = measure_ranges(whole);
  measured.compiles = measure_compiles(whole);
  measured.resources = measure_resources(whole, pipeline);
  measured.quality = assess_quality(run, whole);
  measured.messages = collect_messages(run);
  measured.last_events = run.last_events;
  measured.final_errors = find_final_errors(run, measured.messages);
  add_metrics(measured, whole);
  if (run.start.source == Source::log) {
    add_gpus(measured, whole, steady);
    add_logged_steps(measured, run, whole);
  } else {
    if (auto ranks = ranks_with_phases(whole); !ranks.empty()) {
      add_training(measured, loop.emplace(run, measured.run, whole, steady, pipeline, std::move(ranks)));
    } else {
      measured.unjudged = find_unjudged_time(run.intervals, steady_intervals);
      add_plain_steps(measured, run, whole);
    }
    device = view_devices({run, whole, steady_intervals, loop ? &*loop : nullptr});
    if (device) add_device(measured, *device);
    add_gpus(measured, whole, steady);
  }
  stretch = judged_stretch(*this);
  add_models(measured, run, whole);
  add_server(measured, *this);
  add_generation(measured, *this);
  measured.profile = measure_profile(*this);
  add_maps(measured, *this);
  if (!measured.training) measured.training = measure_steps_of_loss(run, measured);
  if (const auto epoch = std::ranges::find(measured.metrics, "epoch", &MetricTotals::name);
      measured.training && epoch != measured.metrics.end())
    measured.training->epoch = epoch->last;
  measured.memory = measure_memory(run, measured, whole, steady_intervals);
}

const TrainingLoop* Facts::steady_loop() const {
  constexpr std::int64_t kFewestSteps = 3;
  const bool is_long_enough =
      loop && loop->first().warm_steps >= kFewestSteps && warm_s(loop->first()) >= seconds(kShortestJudged);
  return is_long_enough && !lacks_device_events() ? &*loop : nullptr;
}

bool Facts::lacks_device_events() const {
  return run.ending && run.ending->is_cut != 0 && measured.gpus.empty() && run.inference.models.empty();
}

const Prediction* Simulations::best(replay::ChangeKind kind, std::string_view name) const {
  const auto found = std::ranges::find_if(tried, [&](const Prediction& each) { return each.is_only(kind, name); });
  return found != tried.end() ? &*found : nullptr;
}

}  // namespace stallwatch
