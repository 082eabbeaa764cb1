// Messages about a job that failed, hangs or diverged.
#include <cmath>

#include "view/messages/messages.hpp"
#include "view/run_summary.hpp"

namespace stallwatch {
namespace {

std::string describe_ranks(const std::vector<RankState>& ranks) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> places;
  std::size_t waiting = 0;
  for (const RankState& rank : ranks) {
    waiting += is_exchange(rank.phase) ? 1 : 0;
    if (is_exchange(rank.phase) || places.size() == kMostNamed) continue;
    const Phase phase = reported_as(rank.phase);
    places.push_back(
        std::format("{} is {} after step {}", ranks.size() > 1 ? std::format("rank {}", rank.rank) : "the loop",
                    phase == Phase::other ? "outside the model" : std::format("in {}", name_of(phase)), rank.position));
  }
  if (waiting > 0) places.push_back(std::format("{} of {} ranks wait in a collective", waiting, ranks.size()));
  return join(places, "; ");
}

}  // namespace

Explanation explain_failed(const Finding& finding, const Report& report) {
  const std::string when =
      std::format("It {} after {}{}.", describe_death(report.run), format_duration(report.run.wall_s),
                  report.training ? " and " + format_count(report.training->steps, "step") : "");
  if (const auto* files = finding.get_if<OutOfFiles>()) {
    const bool leaks = files->per_step > 0.05;
    return {"The job ran out of file descriptors.",
            std::format("{}{}{}", when, files->limit ? std::format(" Its limit is {} open files.", *files->limit) : "",
                        leaks ? std::format(" It held {:.2g} more at each step.", files->per_step.value_or(0)) : ""),
            leaks || report.training
                ? "Close the files that the loop opens. A tensor from a loader's worker holds a descriptor too, so "
                  ".clone() any that you keep."
                : "Close the files and sockets that it opens, or raise the limit with `ulimit -n`."};
  }
  if (const auto& errors = report.final_errors; !errors.empty()) {
    const std::string& last = errors.back().text;
    return {"The job failed: " + errors.front().text,
            last == errors.front().text
                ? when
                : std::format("{} Its last error was {}", when, last.substr(0, last.find('\n'))),
            ""};
  }
  return {
      std::format("The job {}.", describe_death(report.run)), when + " It raised no Python exception that was seen.",
      report.run.signal ? "Run it with PYTHONFAULTHANDLER=1 to see where it was." : "Its own output should say why."};
}

Explanation explain_hang(const Finding& finding, const Report& /*report*/) {
  const Seconds still = finding.stretch.value_or(Seconds{});
  if (const auto* stuck = finding.get_if<StuckSteps>()) {
    const bool is_in_a_collective = std::ranges::any_of(stuck->ranks, is_exchange, &RankState::phase);
    return {std::format("The job hangs{}: it has made no step since {}.",
                        stuck->absent_rank ? std::format(" on rank {}", *stuck->absent_rank) : "",
                        format_duration(still.from)),
            std::format("Nothing has moved for {}, where a step took {}: {}.", format_duration(still.length()),
                        format_duration(stuck->usual_step_s), describe_ranks(stuck->ranks)),
            std::format(
                "{}`stallwatch stacks` shows every thread's stack.",
                is_in_a_collective
                    ? "Every rank must make the same collective calls, so look for a branch or a short epoch on one. "
                    : "")};
  }
  const auto& stuck = finding.get<StuckStages>();
  std::vector<std::string> waits;
  waits.reserve(stuck.on_locks.size() + stuck.on_outputs.size());
  for (const std::string& stage : stuck.on_locks) waits.push_back(stage + " waits for a lock");
  for (const std::string& stage : stuck.on_outputs) waits.push_back(stage + " waits for room in its output");
  return {std::format("The job hangs: nothing has moved since {}.", format_duration(still.from)),
          std::format("No stage has worked for {}, and {}.", format_duration(still.length()), join(waits, ", ")),
          "Look for a consumer that has died, or for locks taken in different orders. `stallwatch stacks` shows every "
          "thread's stack."};
}

Explanation explain_divergence(const Finding& finding, const Report& report) {
  const auto& divergence = finding.get<Divergence>();
  const MetricTotals& loss = divergence.metric;
  const std::string remedy = std::format(
      "Resume from a checkpoint before that, with a lower learning rate, warm-up or gradient clipping{}, and check the "
      "data there.",
      current_value(report.run, Setting::precision) == "float16" ? ", or bf16 in place of fp16" : "");
  if (std::isfinite(loss.last)) {
    return {std::format("Training has diverged: the loss rose from {:.3g} to {:.3g}.", loss.first, loss.last),
            std::format("It was {:.3g} at its lowest, and is {:.3g} at step {}.", loss.min, loss.last, loss.last_step),
            remedy};
  }
  return {std::format("Training has diverged: {} has been {} {}.", loss.name == "loss" ? "the loss" : loss.name,
                      std::isnan(loss.last) ? "NaN" : "infinite",
                      divergence.since_step ? std::format("since step {}", *divergence.since_step) : "from the start"),
          std::format(
              "{} of its {} values are not finite, up to step {}.{}", loss.nonfinite, loss.count, loss.last_step,
              divergence.is_loss_logged_as_zero
                  ? " The loss is logged as 0, which is how Hugging Face's Trainer logs NaN (logging_nan_inf_filter)."
                  : ""),
          remedy};
}

}  // namespace stallwatch
