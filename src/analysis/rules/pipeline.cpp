// Finds why a pipeline's bottleneck stage is slow. The totals suggest the stage and the cause, and the replay decides
// between them where it can.
#include <cmath>

#include "analysis/facts/time_split.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;

// What the replay has shown. It is all empty without one.
struct Proof {
  std::string stage;           // This stage's speed matters most.
  std::optional<Cause> cause;  // This shared resource or channel is to blame.
  std::string channel;
  double speedup = 1;  // The job would gain this much without that cause.
  std::vector<Cause> ruled_out;
};

// Each of these returns its cause if that is why the stage is slow, with the share of the time that it wastes at most.
struct Diagnosis {
  Cause cause;
  double share = 0;  // This goes into the headline or the evidence.
  double lost_share = 0;
};
using Check = std::optional<Diagnosis> (*)(const Limit&, const Proof&);

double other_programs_cores(const Limit& limit) {
  const JobTotals& job = limit.steady.job;
  if (limit.job_fills_the_cores() || !job.idle_core_ns || !job.cores) return 0;
  return static_cast<double>(*job.cores) - limit.cores_used() - ratio(*job.idle_core_ns, limit.steady.covered_ns);
}

double throttled_share(const JobTotals& job) {
  return ratio(job.throttled_periods.value_or(0), job.quota_periods.value_or(0));
}

std::optional<Diagnosis> check_proven(const Limit& /*limit*/, const Proof& proof) {
  if (proof.cause != Cause::paced_source && proof.cause != Cause::small_buffer) return std::nullopt;
  return Diagnosis{.cause = proof.cause.value_or(Cause::unknown)};
}

std::optional<Diagnosis> check_quota(const Limit& limit, const Proof& /*proof*/) {
  constexpr double kOftenThrottled = 0.3;
  const JobTotals& job = limit.steady.job;
  // The kernel sums this over cores, so it is only a bound.
  const double stopped =
      std::min(ratio(job.throttled_ns.value_or(0), limit.steady.covered_ns), 1 - limit.stage.time.computing);
  if (!job.quota_millicores || throttled_share(job) < kOftenThrottled || stopped < 0.1) return std::nullopt;
  return Diagnosis{.cause = Cause::cpu_quota, .share = throttled_share(job), .lost_share = stopped};
}

std::optional<Diagnosis> check_gil(const Limit& limit, const Proof& proof) {
  constexpr double kMuchOfItsTime = 0.2;
  const TimeSplit& time = limit.stage.time;
  const double waited = ratio(time.gil, time.busy());
  const bool shows =
      waited >= kMuchOfItsTime && time.gil + time.computing >= time.outside && !limit.gil_waits_are_for_cores();
  if (proof.cause ? proof.cause != Cause::gil : !shows) return std::nullopt;
  return Diagnosis{.cause = Cause::gil, .share = waited, .lost_share = time.gil};
}

std::optional<Diagnosis> check_cores(const Limit& limit, const Proof& proof) {
  constexpr double kMuchOfItsTime = 0.25;
  const TimeSplit& time = limit.stage.time;
  const StageTotals& totals = limit.totals;
  const double gil = limit.gil_waits_are_for_cores() ? time.gil : 0;
  const double wants_core = time.computing + time.core_wait + gil;
  // Its helper threads count too, since it cannot go on until they have had their turn.
  const Nanos helpers_ns = totals.helper_cpu_ns + totals.helper_run_queue_ns;
  const double helpers_queued = ratio(totals.helper_run_queue_ns, helpers_ns + totals.cpu_ns + totals.run_queue_ns);
  const double queued = std::max(time.core_wait + gil, helpers_queued * wants_core);
  const double waited = ratio(queued, time.busy());
  const bool is_proven = proof.cause == Cause::cores && !limit.fills_the_cores();
  if (proof.cause == Cause::lock || waited < (is_proven ? kMuchOfItsTime / 2 : kMuchOfItsTime) ||
      wants_core < time.outside || !limit.steady.job.cores)
    return std::nullopt;
  // If cores were left idle, the job's own threads only came in bursts.
  if (!limit.job_fills_the_cores() && ratio(other_programs_cores(limit), *limit.steady.job.cores) < 0.15)
    return std::nullopt;
  return Diagnosis{.cause = Cause::cores, .share = waited, .lost_share = queued};
}

std::optional<Diagnosis> check_lock(const Limit& limit, const Proof& proof) {
  constexpr double kMuchOfItsTime = 0.3;
  const TimeSplit& time = limit.stage.time;
  const double waited = ratio(time.lock, time.busy());
  if (waited < kMuchOfItsTime && proof.cause != Cause::lock) return std::nullopt;
  return Diagnosis{.cause = Cause::lock, .share = waited, .lost_share = time.lock};
}

std::optional<Diagnosis> check_device(const Limit& limit, const Proof& /*proof*/) {
  if (2 * limit.stage.time.device < limit.stage.time.busy()) return std::nullopt;
  return Diagnosis{.cause = Cause::device};
}

std::optional<Diagnosis> check_computing(const Limit& limit, const Proof& /*proof*/) {
  const TimeSplit& time = limit.stage.time;
  const double busiest = limit.stage.sampled ? ratio(limit.totals.busiest_ns, limit.steady.covered_ns) : 0;
  const double computing = std::min(std::max(time.computing + time.core_wait + time.gil, busiest), 1.0);
  if (computing < time.outside && busiest < 0.5) return std::nullopt;
  // Nothing shows that the work of a lone stage could be shared out.
  const bool could_gain = limit.runner_up() != nullptr && !limit.fills_the_cores();
  return Diagnosis{.cause = Cause::stage_cpu, .share = computing, .lost_share = could_gain ? limit.room_to_gain() : 0};
}

std::optional<Diagnosis> check_waiting(const Limit& limit, const Proof& /*proof*/) {
  const StageReport& stage = limit.stage;
  // With no samples, a wait in a process that keeps one core busy may as well be for the GIL.
  const bool may_be_the_gil =
      !stage.sampled && limit.cores_used() - stage.cores_used > 0.3 && stage.time.computing > 0.15;
  const auto on_threads = off_core_share(limit.totals, Activity::thread);
  if (on_threads ? *on_threads > 0.5 : may_be_the_gil) return std::nullopt;
  return Diagnosis{.cause = Cause::stage_wait,
                   .share = stage.time.outside,
                   .lost_share = std::min(stage.time.outside, limit.room_to_gain())};
}

// Shared resources come first: while one is short, the stage that suffers is not at fault.
constexpr std::array<Check, 8> kChecks{check_proven, check_quota,  check_gil,       check_cores,
                                       check_lock,   check_device, check_computing, check_waiting};

// Returns the model that takes most of the stage's time, if no other stage calls one.
std::string main_model(const Limit& limit) {
  const auto callers =
      std::ranges::count_if(limit.steady.stages, [](const StageTotals& each) { return each.calls > 0; });
  if (limit.totals.calls == 0 || callers > 1) return "";
  const auto call = std::ranges::max_element(
      limit.steady.ranges, {}, [](const RangeTotals& range) { return range.is_call != 0 ? range.total_ns : 0; });
  return call != limit.steady.ranges.end() && call->total_ns * 2 > limit.totals.alive_ns ? call->name : "";
}

Activity longest_wait(const StageTotals& stage) {
  using enum Activity;
  if (!off_core_share(stage, thread)) return other;
  return std::ranges::max({sleep, disk, network, pipe, child, other}, {},
                          [&](Activity each) { return stage.seen(each); });
}

std::string lockstep_sender(const Facts& facts, const std::string& stage) {
  const Prediction* wider = facts.replay ? facts.replay->best(ChangeKind::replicas, stage) : nullptr;
  if (wider == nullptr || wider->speedup() >= kLeastGain) return "";
  const auto is_empty_between = [&](const std::string& from, const std::string& to) {
    return std::ranges::any_of(facts.pipeline.channels, [&](const ChannelReport& channel) {
      return channel.mean_depth < 0.1 && std::ranges::contains(channel.producers, from) &&
             std::ranges::contains(channel.consumers, to);
    });
  };
  const auto sender = std::ranges::find_if(facts.pipeline.stages, [&](const StageReport& each) {
    return each.name != stage && each.time.starved > 0.5 && is_empty_between(each.name, stage) &&
           is_empty_between(stage, each.name);
  });
  return sender != facts.pipeline.stages.end() ? sender->name : "";
}

bool is_sure(const Limit& limit, const Proof& proof) {
  const JobTotals& job = limit.steady.job;
  const bool has_few_items = limit.stage.carries_items && limit.stage.items < 5;
  return !has_few_items && limit.steady.covered_ns >= kSecond && !limit.stage.sampled &&
         (limit.stage.time.busy() >= 0.7 || proof.cause) && job.dropped_events * 100 <= job.events;
}

Finding as_finding(const Facts& facts, const Limit& limit, const Proof& proof, const Diagnosis& diagnosis) {
  constexpr double kWorthFixing = 0.2;
  const Cause cause = diagnosis.cause;
  const StageReport& stage = limit.stage;
  const bool is_proven = cause == proof.cause;
  const bool takes_turns = !is_proven && limit.takes_turns();
  const double lost_share =
      is_proven ? 1 - (1 / proof.speedup) : std::max(diagnosis.lost_share, takes_turns ? 1 - stage.time.busy() : 0);
  const bool is_the_stages = is_general(cause) || cause == Cause::paced_source || cause == Cause::unknown;
  // A shared resource is named only when it is short, which is waste whatever its size.
  const bool is_shared = !is_the_stages && cause != Cause::device;
  const bool is_waste = is_shared || (lost_share >= kWorthFixing && (is_general(cause) || cause == Cause::device));
  Finding finding{
      .cause = cause,
      .priority = is_waste ? Priority::waste : Priority::bound,
      .target = is_the_stages                  ? stage.name
                : cause == Cause::small_buffer ? proof.channel
                : cause == Cause::device       ? "gpu"
                                               : name_of(cause),
      .stage = stage.name,
      .lost_s = is_waste ? lost_share * seconds(limit.steady.covered_ns) : 0,
      .share = diagnosis.share,
      .evidence = StageLimit{.cores = limit.cores(),
                             .cores_used = limit.cores_used(),
                             .other_programs_cores = cause == Cause::cores ? other_programs_cores(limit) : 0,
                             .has_spare_cores = !limit.fills_the_cores(),
                             .next_stage = limit.runner_up() != nullptr ? limit.runner_up()->name : "",
                             .takes_turns = takes_turns,
                             .lockstep_sender = lockstep_sender(facts, stage.name),
                             .model = main_model(limit),
                             .wait = longest_wait(limit.totals)},
      .confidence = is_sure(limit, proof) ? Confidence::high : Confidence::low};
  if (stage.hot_lines && !stage.hot_lines->empty())
    finding.line = {.owner = stage.name, .line = stage.hot_lines->front()};
  return finding;
}

Finding diagnose_stage(const Facts& facts, const Limit& limit, const Proof& proof) {
  for (const Check check : kChecks) {
    const auto diagnosis = check(limit, proof);
    if (diagnosis && !std::ranges::contains(proof.ruled_out, diagnosis->cause))
      return as_finding(facts, limit, proof, *diagnosis);
  }
  return as_finding(facts, limit, proof, {.cause = Cause::unknown, .share = limit.stage.time.outside});
}

Proof prove(const Simulations& simulations, const PipelineReport& pipeline, const std::string& suspect) {
  constexpr double kWorthNaming = 1.15;
  const bool can_gain = !simulations.tried.empty() && simulations.tried.front().speedup() >= kLeastGain;
  for (const auto& [key, share] : simulations.demands) {
    if (key.first == replay::Resource::pace && share > 0.95 && !can_gain)
      return {.stage = key.second, .cause = Cause::paced_source};
  }
  const auto gain_if_faster = [&](const std::string& stage) {
    const Prediction* faster = simulations.best(ChangeKind::speed, stage);
    return faster != nullptr ? faster->speedup() : 1;
  };
  Proof proof{.stage = suspect};
  double best_gain = gain_if_faster(suspect);
  const double to_beat = kLeastGain * best_gain;
  for (const StageReport& stage : pipeline.stages) {
    if (gain_if_faster(stage.name) <= std::max(to_beat, best_gain)) continue;
    proof.stage = stage.name;
    best_gain = gain_if_faster(stage.name);
  }
  // What is shared is to blame if freeing it gains a third as much as the best stage would at twice the speed.
  for (const auto& [cause, freed] :
       {std::pair{Cause::lock, simulations.best(ChangeKind::without, name_of(Cause::lock))},
        {Cause::gil, simulations.best(ChangeKind::without, name_of(Cause::gil))},
        {Cause::cores, simulations.best(ChangeKind::cores)},
        {Cause::small_buffer, simulations.best(ChangeKind::capacity)}}) {
    if (freed == nullptr) continue;
    // That a library would use more cores does not show that the job's own threads lack them.
    const double gain = freed->fixed_threads_speedup.value_or(freed->speedup());
    if (gain < kLeastGain) proof.ruled_out.push_back(cause);
    if (gain < std::max({kWorthNaming, (2 + best_gain) / 3, kLeastGain * proof.speedup})) continue;
    proof.cause = cause;
    proof.channel = freed->changes[0].name;
    proof.speedup = gain;
  }
  return proof;
}

// Returns the stage that the proof names, or for a lock or the GIL the one that waits for it most.
const StageReport& proven_stage(const Limit& limit, const Proof& proof) {
  return *std::ranges::max_element(limit.pipeline.stages, {}, [&](const StageReport& stage) {
    if (proof.cause == Cause::lock) return stage.time.lock;
    return proof.cause == Cause::gil ? stage.time.gil : static_cast<double>(stage.name == proof.stage);
  });
}

bool blames_other_programs(const Finding& finding) {
  return finding.cause == Cause::cores && finding.get<StageLimit>().other_programs_cores > 0;
}

Finding diagnose_with_replay(const Facts& facts, const Limit& limit, const Simulations& simulations) {
  Finding by_totals = diagnose_stage(facts, limit, {});
  const Cause cause = by_totals.cause;
  // The replay has no other programs in it, and a quota and a GPU need no proof.
  if (cause == Cause::cpu_quota || cause == Cause::device || blames_other_programs(by_totals)) return by_totals;
  const Proof proof = prove(simulations, facts.pipeline, limit.stage.name);
  const bool is_shared = cause == Cause::gil || cause == Cause::lock || cause == Cause::cores;
  if (is_shared && !std::ranges::contains(proof.ruled_out, cause) && proof.cause.value_or(cause) == cause)
    return by_totals;
  const StageReport& stage = proven_stage(limit, proof);
  const StageTotals* totals = find_stage(facts.steady, stage.name);
  if (totals == nullptr) return by_totals;
  Finding proven = diagnose_stage(facts, {facts.steady, facts.pipeline, stage, *totals}, proof);
  return proven.cause != Cause::unknown ? proven : by_totals;
}

// Outside training, a DataLoader with no workers is a serial part of the stage that reads it.
std::optional<Fix> workers_for_loader(const Facts& facts, const StageReport& stage) {
  constexpr double kMuchOfItsTime = 0.2;
  constexpr double kMostWorkers = 16;
  const auto loader = std::ranges::find(stage.parts, std::string(kLoader), &Part::name);
  if (loader == stage.parts.end() || loader->share < kMuchOfItsTime ||
      current_count(facts.measured.run, Setting::num_workers) != 0 ||
      find_value(facts.measured.run.settings, "iterable_dataset") == "true")
    return std::nullopt;
  const double loading = loader->share * stage.time.busy();
  const double rest = 1 - loading;
  const bool waits = 2 * stage.time.outside > loading;
  const double cores = facts.limit->cores().value_or(1);
  const double workers = std::clamp(std::ceil(loading / std::max(rest, 0.01)), 1.0,
                                    waits ? kMostWorkers : std::max(std::floor(cores), 1.0));
  const double after = std::max({rest, loading / workers, facts.limit->cores_used() / cores});
  if (after * kLeastGain > 1) return std::nullopt;
  return estimated_fix(facts, Setting::num_workers, std::to_string(std::llround(workers)), 1 - after);
}

}  // namespace

Finding judge_pipeline(const Facts& facts) {
  constexpr double kWorthFixing = 1.25;
  if (!facts.limit) {
    const bool is_too_short = facts.steady.covered_ns < kShortestJudged;
    return {.evidence = NoVerdict{.why = is_too_short ? NoVerdict::Why::too_short : NoVerdict::Why::all_wait,
                                  .length_s = seconds(facts.steady.covered_ns)}};
  }
  const Simulations* simulations = facts.simulations();
  if (simulations == nullptr) return diagnose_stage(facts, *facts.limit, {});
  Finding finding = diagnose_with_replay(facts, *facts.limit, *simulations);
  finding.fixes = replayed_fixes(facts);
  // More workers or an overlap would only work around a shared resource, so they are not its fix.
  std::erase_if(finding.fixes, [&](const Fix& fix) {
    return finding.cause == Cause::small_buffer ? fix.setting != Setting::capacity
                                                : finding.priority == Priority::waste && !is_general(finding.cause);
  });
  if (const auto workers = is_general(finding.cause) ? workers_for_loader(facts, facts.limit->stage) : std::nullopt) {
    std::erase_if(finding.fixes, [](const Fix& fix) { return fix.setting == Setting::overlap; });
    finding.fixes.insert(finding.fixes.begin(), *workers);
  }
  const Prediction* freed = finding.cause == Cause::cores
                                ? simulations->best(ChangeKind::cores)
                                : simulations->best(ChangeKind::without, name_of(finding.cause));
  if (freed != nullptr && freed->speedup() >= kLeastGain) finding.ceiling = *freed;
  // Balanced stages that gain only if all are widened waste nothing.
  const auto single =
      std::ranges::find_if(finding.fixes, [](const Fix& fix) { return fix.prediction.changes.size() <= 1; });
  const Gain best = single != finding.fixes.end() ? single->prediction.gain.value_or(Gain{}) : Gain{};
  if (finding.priority == Priority::bound && finding.cause != Cause::unknown && best.speedup >= kWorthFixing) {
    finding.priority = Priority::waste;
    finding.lost_s = best.saves_s;
  }
  return finding;
}

// A job that trains, generates or maps with all its cores wastes nothing, so only a quota and other programs count.
Findings find_cpu_shortage(const Facts& facts) {
  if (!facts.limit || (facts.steady_loop() == nullptr && !judge_generation(facts) && !judge_maps(facts))) return {};
  Finding finding = diagnose_stage(facts, *facts.limit, {});
  if (finding.cause != Cause::cpu_quota && !blames_other_programs(finding)) return {};
  finding.confidence.reset();
  // Under a quota the loader is not at fault, and more workers would make it worse.
  if (finding.cause == Cause::cpu_quota) finding.explains = {Cause::input};
  return exposed(facts, std::move(finding));
}

}  // namespace stallwatch
