#include "analysis/facts/profile.hpp"

#include <ranges>

#include "analysis/facts/roofline.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

double in_ms(auto nanoseconds) { return static_cast<double>(nanoseconds) / kMillisecond; }

// Outside training, a step is the time from one call of a model to its next.
Figure time_between_calls(const Facts& facts, const Profile& profile) {
  const auto root = std::ranges::find(profile.modules, kNoModule, &ModuleFacts::parent);
  if (root == profile.modules.end() || facts.steady.job.profiled_ns * 10 > facts.steady.covered_ns) return std::nullopt;
  const auto calls = std::ranges::find(facts.steady.ranges, root->type, &RangeTotals::name);
  const double calls_in_step = ratio(root->calls, profile.facts.steps);
  if (calls == facts.steady.ranges.end() || calls->count < 3 || calls_in_step != 1) return std::nullopt;
  // The stretch may hold the job's start-up, so only its intervals with calls count.
  Nanos time = 0;
  std::int64_t count = 0;
  std::vector<const Totals*> busy;
  for (const Totals& interval : facts.steady_intervals) {
    if (std::ranges::contains(interval.ranges, root->type, &RangeTotals::name)) busy.push_back(&interval);
  }
  for (const Totals* interval :
       busy | std::views::drop(1) | std::views::take(std::max<std::size_t>(busy.size(), 2) - 2)) {
    time += interval->covered_ns;
    count += std::ranges::find(interval->ranges, root->type, &RangeTotals::name)->count;
  }
  constexpr std::int64_t kFewestCalls = 10;
  return count >= kFewestCalls ? Figure(in_ms(time) / static_cast<double>(count)) : std::nullopt;
}

void add_step_times(ProfileReport& report, const Facts& facts, const Profile& profile) {
  constexpr std::int64_t kFewestSteps = 3;
  if (!has_a_recorder(facts.run)) return;
  report.cost_s = seconds(facts.whole.job.profiled_ns);
  if (const auto& generation = facts.measured.generation; generation && !facts.loop) {
    // The profile is of decoding, unless a new request has begun in it.
    if (report.profiled_step_ms < 3 * generation->inter_token_p50_ms.value_or(0))
      report.unprofiled_step_ms = generation->inter_token_p50_ms;
    return;
  }
  if (!facts.loop) {
    report.unprofiled_step_ms = time_between_calls(facts, profile);
    return;
  }
  const RankTotals& rank = facts.loop->first();
  if (profile.facts.steps == 0 ||
      (profile.facts.source == TraceSource::profile && rank.profiled_steps == 0 && !facts.run.is_excerpt))
    return;
  const double all_ms = 1000 * (warm_s(rank) - warm_s(rank, Phase::startup) - warm_s(rank, Phase::evaluation) -
                                warm_s(rank, Phase::checkpoint));
  const std::int64_t steps_before = rank.warm_steps - rank.steps_after_profile;
  if (rank.steps_after_profile >= kFewestSteps)
    report.step_after_ms = in_ms(rank.after_profile_ns) / static_cast<double>(rank.steps_after_profile);
  if (steps_before >= kFewestSteps)
    report.step_before_ms = (all_ms - in_ms(rank.after_profile_ns)) / static_cast<double>(steps_before);
  if (rank.warm_steps > 0) report.unprofiled_step_ms = ratio(all_ms, rank.warm_steps);
  // Only on a GPU may the profiler leave the job slower.
  if (report.is_of_gpu && report.step_before_ms) report.unprofiled_step_ms = report.step_before_ms;
  report.cost_s = std::max(
      report.cost_s - (static_cast<double>(rank.profiled_steps) * report.unprofiled_step_ms.value_or(0) / 1000), 0.0);
}

// Returns each row's time in a mean step.
std::vector<double> time_rows(const Profile& profile, const ProfileReport& report, const Facts& facts) {
  const auto steps = static_cast<double>(std::max<std::int64_t>(report.steps, 1));
  std::vector<double> times;
  double events = 0;
  double model_ms = 0;
  double input_ms = 0;
  for (const OperatorTotals& row : profile.operators) {
    times.push_back(in_ms(std::max<Nanos>(report.is_of_gpu ? row.device_ns : row.host_ns, 0)) / steps);
    (row.part == StepPart::input ? input_ms : model_ms) += times.back();
    events += row.part != StepPart::input ? static_cast<double>(row.count) / steps : 0;
  }
  if (report.is_of_gpu || !report.unprofiled_step_ms) return times;
  // The profiler costs about the same for each event, so that is taken out first. What is left of the difference is
  // noise. The wait for input is that of the other steps, since workers get ahead while the profiler starts.
  constexpr double kMostForAnEventMs = 0.01;
  const TrainingLoop* loop = facts.steady_loop();
  const double true_input_ms =
      loop != nullptr && input_ms > 0
          ? ms_per_step(loop->first(), warm_s(loop->first(), Phase::input) + warm_s(loop->first(), Phase::worker_start))
          : 0;
  const double true_model_ms = std::max(*report.unprofiled_step_ms - true_input_ms, 0.0);
  const double event_ms = std::clamp(ratio(model_ms - true_model_ms, events), 0.0, kMostForAnEventMs);
  // An event's cost falls partly on the scope around it, so a module's own time bears half of its operators'.
  std::map<std::pair<std::int64_t, StepPart>, double> events_inside;
  for (const OperatorTotals& row : profile.operators)
    events_inside[{row.module, row.part}] += static_cast<double>(row.count) / steps;
  double left_ms = 0;
  for (const auto [row, time] : std::views::zip(profile.operators, times)) {
    if (row.part == StepPart::input) continue;
    const double own_events =
        row.name.empty() ? events_inside[{row.module, row.part}] : static_cast<double>(row.count) / steps;
    left_ms += time = std::max(time - (event_ms * own_events / 2), time / 4);
  }
  for (const auto [row, time] : std::views::zip(profile.operators, times))
    time *= row.part == StepPart::input ? ratio(true_input_ms, input_ms) : ratio(true_model_ms, left_ms);
  return times;
}

// Sums rows into one share.
struct ShareSum {
  double total_ms = 0;
  double backward_ms = 0;
  double flops = 0;
  double count = 0;
  std::array<double, kBounds> bound_ms{};

  template <class Share>
  [[nodiscard]] Share as(const std::string& name, const ProfileReport& report, bool has_shapes) const {
    Share result;
    result.name = name;
    result.share = ratio(total_ms, report.total_ms);
    result.total_ms = total_ms;
    // With some FLOPs uncounted, a 0 would be a guess.
    if (has_shapes || flops > 0) result.flops = flops;
    const auto* most = std::ranges::max_element(bound_ms);
    if (*most > total_ms / 3) result.bound = static_cast<Bound>(most - bound_ms.begin());
    return result;
  }
};

void add_shares(ProfileReport& report, const Profile& profile, const std::vector<double>& times, const GpuModel* gpu) {
  constexpr std::array kParts{"forward", "backward", "optimizer", "input", "other"};
  const auto steps = static_cast<double>(std::max<std::int64_t>(report.steps, 1));
  std::vector<ShareSum> modules(profile.modules.size());
  std::array<ShareSum, kParts.size()> outside;
  std::map<std::string, ShareSum> operators;
  ShareSum all;
  for (const auto [row, time] : std::views::zip(profile.operators, times)) {
    const auto bound = bound_of(row, report, gpu);
    ShareSum& owner =
        row.module != kNoModule ? modules[static_cast<std::size_t>(row.module)] : outside[std::to_underlying(row.part)];
    for (ShareSum* sum : {&owner, &operators[row.name], &all}) {
      sum->total_ms += time;
      sum->backward_ms += row.part == StepPart::backward ? time : 0;
      sum->flops += row.flops / steps;
      sum->count += static_cast<double>(row.count) / steps;
      if (bound && (row.part != StepPart::input || sum != &all)) sum->bound_ms[std::to_underlying(*bound)] += time;
    }
  }
  report.total_ms = all.total_ms;
  std::ranges::transform(all.bound_ms, report.bound_shares.begin(),
                         [&](double time) { return ratio(time, all.total_ms); });
  const bool has_shapes = profile.facts.has_all_flops != 0;
  for (const auto [facts, sum] : std::views::zip(profile.modules, modules)) {
    ModuleReport& module = report.modules.emplace_back(sum.as<ModuleReport>(facts.name, report, has_shapes));
    module.type = facts.type;
    if (facts.parent != kNoModule) module.parent = profile.modules[static_cast<std::size_t>(facts.parent)].name;
    module.forward_ms = sum.total_ms - sum.backward_ms;
    module.backward_ms = sum.backward_ms;
    module.calls = static_cast<double>(facts.calls) / steps;
  }
  for (const auto [facts, module] : std::views::zip(profile.modules, report.modules) | std::views::reverse) {
    module.with_children_ms += module.total_ms;
    if (facts.parent != kNoModule)
      report.modules[static_cast<std::size_t>(facts.parent)].with_children_ms += module.with_children_ms;
  }
  for (const auto& [name, sum] : operators) {
    if (!name.empty() && sum.total_ms > 0)
      report.operators.emplace_back(sum.as<OperatorReport>(name, report, has_shapes)).count = sum.count;
  }
  for (const auto [name, sum] : std::views::zip(kParts, outside)) {
    if (sum.total_ms > 0) report.outside.push_back(sum.as<StepShare>(name, report, has_shapes));
  }
  std::ranges::stable_sort(report.modules, std::greater{}, &StepShare::share);
  std::ranges::stable_sort(report.operators, std::greater{}, &StepShare::share);
  std::ranges::stable_sort(report.outside, std::greater{}, &StepShare::share);
}

}  // namespace

std::optional<ProfileReport> measure_profile(const Facts& facts) {
  if (!facts.run.profile) return std::nullopt;
  const Profile& profile = *facts.run.profile;
  ProfileReport report{
      .source = profile.facts.source,
      .is_of_gpu = std::ranges::any_of(profile.operators, [](const OperatorTotals& row) { return row.launches > 0; }),
      .steps = profile.facts.steps,
      .profiled_step_ms = ratio(in_ms(profile.facts.length_ns), std::max<std::int64_t>(profile.facts.steps, 1))};
  if (profile.facts.rank != kNoRank) report.rank = profile.facts.rank;
  if (!profile.facts.device.empty()) report.device = profile.facts.device;
  const auto& throughput = facts.measured.throughput;
  // The host may have run ahead of the GPU, which the rate of an imported trace allows for.
  if (!has_a_recorder(facts.run) && report.steps > 0 && throughput && throughput->per_s && facts.loop &&
      facts.loop->first().warm_steps == report.steps)
    report.profiled_step_ms = 1000 / *throughput->per_s;
  add_step_times(report, facts, profile);
  const GpuModel* gpu = report.is_of_gpu ? find_gpu_model(profile.facts.device) : nullptr;
  add_shares(report, profile, time_rows(profile, report, facts), gpu);
  add_flops(report, profile, gpu,
            report.unprofiled_step_ms.value_or(std::max(
                report.profiled_step_ms, report.is_of_gpu && has_a_recorder(facts.run) ? report.total_ms : 0)));
  return report;
}

}  // namespace stallwatch
