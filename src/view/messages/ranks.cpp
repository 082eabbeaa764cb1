// Messages about ranks that wait for each other.
#include "view/messages/messages.hpp"

namespace stallwatch {
namespace {

std::string advise_less_communication(const Report& report) {
  const auto framework = find_value(report.run.settings, "framework");
  const char* accumulate = framework == "transformers" || framework == "accelerate"
                               ? "raise gradient_accumulation_steps"
                           : framework == "lightning" ? "raise accumulate_grad_batches"
                                                      : "accumulate gradients under no_sync()";
  return std::format("Communicate less for each sample: use larger batches, {}, or compress gradients.", accumulate);
}

}  // namespace

Explanation explain_slow_rank(const Finding& finding, const Report& /*report*/) {
  const std::string rank = finding.target.value_or("");
  if (const auto* late = finding.get_if<LateGpu>()) {
    constexpr std::array kWhy{"its GPU computes for longer", "it waits for input", "its GPU waits for its host"};
    return {std::format("The other ranks wait for {}: {}.", rank, kWhy[static_cast<std::size_t>(late->why)]),
            std::format("The others' GPUs wait in collectives for {} of the time, and its own for {}.",
                        format_percent(late->others_wait_share), format_percent(late->own_wait_share)),
            late->why == LateGpu::Why::computes
                ? "Even out the work (batch by length), and check that GPU's clock."
                : "Check that rank's data, disk and cores, and what it alone does, such as logging."};
  }
  const auto& slow = finding.get<SlowRank>();
  Explanation text{
      .evidence = std::format("Its {} phase took {} a step, against {} on the others, which waited {} a step for it.",
                              name_of(slow.phase), format_milliseconds(slow.own_ms),
                              format_milliseconds(slow.others_ms), format_milliseconds(slow.others_wait_ms))};
  std::string why = std::format("its {} phase is slower", name_of(slow.phase));
  text.remedy = std::format("Even out the work (batch by length), and check {}'s device and cores.", rank);
  if (slow.phase == Phase::input) {
    why = "it waits for input from its loader";
    const Fix* workers = fix_for(finding, Setting::num_workers);
    text.remedy = std::format("Check the data and disk of {}{}.", rank,
                              workers != nullptr ? ", or set " + assignment(*workers) : "");
  } else if (slow.phase == Phase::other) {
    why = "it does more outside the model";
    text.remedy = std::format("Do what only {} does, such as logging, less often or in the background.", rank);
  }
  text.summary = std::format("The other ranks wait for {}: {}.", rank, why);
  return text;
}

Explanation explain_communication(const Finding& finding, const Report& report) {
  if (const auto* wait = finding.get_if<CollectiveWait>()) {
    const bool is_in_the_model = wait->phase != Phase::other;
    return {std::format("The ranks spend {} of the time in collectives that their computing does not hide.",
                        format_percent(finding.share)),
            std::format("Every rank waited at least {} a step for collectives, mostly {}, and none is always the last.",
                        format_milliseconds(wait->step_ms),
                        is_in_the_model ? std::format("in {}", name_of(wait->phase)) : "outside the model"),
            is_in_the_model
                ? advise_less_communication(report)
                : "Reduce metrics and call barrier() less often than every step, or batch them into one call."};
  }
  const auto& [running, hidden] = finding.get<ExposedCollectives>();
  std::string evidence = running && hidden
                             ? std::format("Collectives run for {} of the time, and computing hides {} of that.",
                                           format_percent(*running), format_percent(*hidden))
                             : "Its stream waits that long for collectives to finish.";
  if (report.quality.missing_ranks > 0) evidence += " That includes any wait for a slower rank that was not recorded.";
  return {gpu_headline(finding, report, "does nothing but communicate with other ranks"), evidence,
          advise_less_communication(report)};
}

}  // namespace stallwatch
