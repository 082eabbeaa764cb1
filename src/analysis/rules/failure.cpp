// The job ended with an error, or ran out of memory or of file descriptors.
#include <csignal>

#include "analysis/report.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

bool has_error_with(const Measurements& measured, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(measured.final_errors, [&](const Message& message) {
    return std::ranges::any_of(words, [&](std::string_view word) { return message.text.contains(word); });
  });
}

// Returns the time that a restart would have to spend again.
double since_last_checkpoint_s(const Run& run) {
  const auto saved = std::ranges::find_last_if(run.intervals, [](const Totals& interval) {
    return std::ranges::any_of(interval.ranks,
                               [](const RankTotals& rank) { return rank.phase_ns[index_of(Phase::checkpoint)] > 0; });
  });
  return seconds(run.recorded_ns - (saved.empty() ? 0 : saved.front().end_ns));
}

std::optional<OutOfFiles> find_out_of_files(const Facts& facts) {
  constexpr double kNearlyAll = 0.95;
  const JobTotals& job = facts.whole.job;
  const bool is_at_limit = ratio(job.open_files.value_or(0), job.open_file_limit.value_or(0)) >= kNearlyAll;
  if (!is_at_limit && !has_error_with(facts.measured, {"Too many open files", "received 0 items of ancdata"}))
    return std::nullopt;
  OutOfFiles files{.limit = job.open_file_limit};
  // The rise is measured from the first interval with steps, since the start-up opens files too.
  std::optional<std::int64_t> first;
  std::int64_t steps = 0;
  for (const Totals& interval : facts.run.intervals) {
    if (interval.job.steps == 0 || !interval.job.open_files) continue;
    steps += first ? interval.job.steps : 0;
    first = first.value_or(*interval.job.open_files);
    if (steps > 0) files.per_step = ratio(*interval.job.open_files - *first, steps);
  }
  return files;
}

}  // namespace

bool has_died(const Measurements& measured) {
  const RunSummary& run = measured.run;
  const bool is_shut_down = measured.server && !measured.training && (run.signal == SIGTERM || run.signal == SIGINT);
  return (run.state == "failed" || run.state == "killed") && !is_shut_down;
}

bool has_failed(const Measurements& measured) {
  constexpr std::array kFromOutside{SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2, SIGPIPE, SIGTERM};
  constexpr std::int64_t kShellSignalBase = 128;
  const std::int64_t signal = measured.run.signal.value_or(measured.run.exit_code.value_or(0) - kShellSignalBase);
  return has_died(measured) && !measured.run.was_interrupted && !std::ranges::contains(kFromOutside, signal) &&
         !has_error_with(measured, {"KeyboardInterrupt", "SignalException"});
}

Findings find_failure(const Facts& facts) {
  if (!has_died(facts.measured)) return {};
  Finding finding{.cause = Cause::failed,
                  .lost_s = since_last_checkpoint_s(facts.run),
                  .stretch = Seconds{.to = seconds(facts.whole.end_ns)}};
  // A job that runs out of descriptors in a worker often hangs until someone kills it.
  if (const auto files = find_out_of_files(facts)) {
    finding.priority = Priority::fatal;
    finding.target = "file descriptors";
    finding.evidence = *files;
    return {finding};
  }
  return has_failed(facts.measured) ? Findings{finding} : Findings{};
}

Findings find_out_of_memory(const Facts& facts) {
  using Where = MemoryExhaustion::Where;
  const auto& exhaustion = facts.measured.memory.exhaustion;
  if (!exhaustion) return {};
  const bool lives_on = facts.run.live && find_hang(facts).empty() && find_divergence(facts).empty();
  return {{.cause = Cause::out_of_memory,
           .priority = lives_on ? Priority::minor : Priority::fatal,
           .target = exhaustion->where == Where::vram  ? "gpu"
                     : exhaustion->where == Where::shm ? "/dev/shm"
                                                       : "memory",
           .lost_s = since_last_checkpoint_s(facts.run),
           .stretch = Seconds{.to = seconds(facts.whole.end_ns)}}};
}

}  // namespace stallwatch
