// Finds what bounds the job, for each kind of job. It always has an answer, which may be that there is no verdict.
#include "analysis/facts/parts.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

using Why = NoVerdict::Why;

Finding no_verdict(Why why, double length_s = 0) { return {.evidence = NoVerdict{.why = why, .length_s = length_s}}; }

Finding judge_logs(const Measurements& measured) {
  const Figure busy =
      measured.gpus.empty() ? Figure() : std::ranges::max(measured.gpus, {}, &GpuReport::busy_share).busy_share;
  Finding finding = busy >= kSaturated ? Finding{.cause = Cause::device, .target = "gpu", .evidence = GpuBound{}}
                                       : no_verdict(Why::logs);
  finding.share = busy.value_or(0);
  return finding;
}

// A benchmark or an imported profile has models and no stages.
Finding judge_model(const ModelReport& model) {
  if (model.placement.operators.empty()) return no_verdict(Why::no_operators);
  const OperatorShare& costliest = model.placement.operators.front();
  return {.cause = costliest.provider == kCpuProvider ? Cause::stage_cpu : Cause::device,
          .priority = Priority::bound,
          .target = model.name,
          .share = costliest.time_share,
          .evidence = CostliestOperator{},
          .confidence = Confidence::high};
}

Finding judge_training(const Facts& facts) {
  const TrainingLoop& loop = *facts.loop;
  const RankTotals& rank = loop.first();
  if (facts.steady_loop() == nullptr) {
    Finding finding = no_verdict(Why::few_steps, warm_s(rank));
    finding.count = rank.warm_steps;
    return finding;
  }
  const StageReport* trainer = loop.stage(kTrainer);
  const TimeSplit time = trainer != nullptr ? trainer->time : TimeSplit{};
  if (time.device >= 0.5) return {.cause = Cause::device, .target = "gpu", .stage = kTrainer};
  constexpr std::array kWork{Phase::forward, Phase::backward, Phase::optimizer, Phase::other};
  ModelBound bound{.is_on_gpu = loop.is_on_gpu(), .is_jitted = loop.is_jitted()};
  std::ranges::transform(kWork, bound.step_ms.begin(),
                         [&](Phase phase) { return ms_per_step(rank, warm_s(rank, phase)); });
  // A jitted step computes on other threads, while the loop waits for its result.
  const bool computes = (loop.is_jitted() && warm_share(rank, Phase::forward) >= 0.5) ||
                        time.computing + time.core_wait >= time.outside - ratio(exchange_s(rank), warm_s(rank));
  return {.cause = computes ? Cause::stage_cpu : Cause::stage_wait,
          .priority = Priority::bound,
          .target = kTrainer,
          .share =
              warm_share(rank, Phase::forward) + warm_share(rank, Phase::backward) + warm_share(rank, Phase::optimizer),
          .evidence = bound,
          .line = loop.line_in(rank, std::ranges::max(kWork, {}, [&](Phase phase) { return warm_s(rank, phase); })),
          .fixes = replayed_fixes(facts)};
}

// With the driver's figure alone, a stage that spins on its GPU looks as if it computed. But some stage must be waiting
// while the GPU works, and it may be that only the bottleneck stage is busy for long enough.
bool may_be_spinning(const Facts& facts, const DeviceView& device, const Finding& host) {
  if (device.timed || device.shares.busy < 0.5 || !is_general(host.cause)) return false;
  const std::string bottleneck = host.stage.value_or(kTrainer);
  return std::ranges::none_of(facts.pipeline.stages, [&](const StageReport& stage) {
    const bool shows_its_waits = stage.time.device > 0.02;
    return shows_its_waits ||
           (stage.name != bottleneck && stage.carries_items && stage.time.busy() >= 0.8 * device.shares.busy);
  });
}

// The host's bottleneck wastes time only as far as it leaves the GPU idle.
Finding weigh_against_gpu(const Facts& facts, const DeviceView& device, Finding host) {
  constexpr double kMuchIdleTime = 0.2;
  const DeviceShares& shares = device.shares;
  const bool is_spinning = may_be_spinning(facts, device, host);
  const double idle = device.timed ? shares.idle_for(Idle::host) + shares.idle_for(Idle::input) : 1 - shares.busy;
  const bool names_a_stage = !facts.loop && host.stage && host.cause != Cause::unknown && host.cause != Cause::device;
  const bool is_waste_itself = !device.timed && host.priority == Priority::waste && idle >= 1 - kSaturated;
  if (names_a_stage && !is_spinning && (is_waste_itself || idle >= kMuchIdleTime)) {
    host.priority = Priority::waste;
    host.lost_s = std::min(is_waste_itself ? host.lost_s : device.length_s, idle * device.length_s);
    return host;
  }
  if (shares.busy >= (device.timed ? 0.5 : kSaturated) || is_spinning || host.cause == Cause::device)
    return judge_busy_gpu(facts, device);
  if (device.timed && host.cause == Cause::unknown) return no_verdict(Why::idle_gpu);
  host.priority = Priority::bound;
  return host;
}

}  // namespace

Findings find_bottleneck(const Facts& facts) {
  const Measurements& measured = facts.measured;
  if (facts.run.start.source == Source::log) return {judge_logs(measured)};
  if (facts.lacks_device_events()) return {no_verdict(Why::cut_trace)};
  if (!has_a_recorder(facts.run) && !measured.models.empty() && !measured.training)
    return {judge_model(measured.models.front())};
  const bool is_importing = !measured.throughput && 2 * time_in_imports(facts.steady) > facts.steady.covered_ns;
  if (is_importing) return {no_verdict(Why::importing)};
  const auto own = measured.server ? std::nullopt : judge_generation(facts).or_else([&] { return judge_maps(facts); });
  Finding finding = own ? *own : facts.loop ? judge_training(facts) : judge_pipeline(facts);
  if (facts.device) finding = weigh_against_gpu(facts, *facts.device, std::move(finding));
  if (measured.server && !measured.training) return judge_server(facts, std::move(finding));
  return {std::move(finding)};
}

}  // namespace stallwatch
