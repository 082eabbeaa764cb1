#include "analysis/facts/outcome.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kLongestShutdown = 60 * kSecond;

const char* state_of(const Run& run) {
  if (run.live) return "running";
  if (!run.ending) return "lost";
  if (!run.ending->stop_reason.empty()) return "stopped";
  if (run.ending->signal) return "killed";
  if (run.start.source != Source::run && run.start.source != Source::bench) return "finished";
  if (!run.ending->exit_code) return "lost";
  return run.ending->exit_code == 0 ? "finished" : "failed";
}

void add_requested_settings(RunSummary& run, const std::vector<std::string>& options) {
  for (std::string_view option : options) {
    if (!option.starts_with(kSetOption)) continue;
    option.remove_prefix(std::string_view(kSetOption).size());
    const std::string name(option.substr(0, option.find('=')));
    const auto reason = find_value(run.settings, "declined." + name);
    run.requested.push_back({.name = name,
                             .value = std::string(option.substr(option.find('=') + 1)),
                             .took_effect = !reason && find_value(run.settings, "applied." + name),
                             .reason = reason});
  }
  std::erase_if(run.settings, [](const auto& each) { return each.first.starts_with("declined."); });
}

}  // namespace

RunSummary summarize_run(const Run& run) {
  RunSummary facts{
      .name = run.start.name,
      .state = state_of(run),
      .reason = run.ending ? run.ending->stop_reason : "",
      .has_ending = run.ending.has_value(),
      .was_interrupted = run.ending && run.ending->interrupted_at_ns > run.ending->wall_ns - kLongestShutdown,
      .command = run.start.command,
      .exit_code = run.ending ? run.ending->exit_code : std::nullopt,
      .signal = run.ending ? run.ending->signal : std::nullopt,
      .source = run.start.source,
      .wall_s = seconds(run.ending ? run.ending->wall_ns : run.recorded_ns),
      .is_timed = run.start.is_untimed == 0,
      .machine = run.machine};
  if (!run.start.host.empty()) facts.hosts = {run.start.host};
  for (const OtherHost& host : run.other_hosts) {
    // Each rank of an imported trace has a file of its own.
    const bool is_listed = run.start.source == Source::trace && std::ranges::contains(facts.hosts, host.start.host);
    if (!host.start.host.empty() && !is_listed) facts.hosts.push_back(host.start.host);
  }
  if (run.start.started_at_unix_ns != 0) facts.started_at_unix_ns = run.start.started_at_unix_ns;
  for (const Note& note : run.notes) {
    const std::size_t space = note.text.find(' ');
    if (space == std::string::npos) continue;
    const std::string name = note.text.substr(0, space);
    if (note.kind == NoteKind::version) facts.versions.emplace_back(name, note.text.substr(space + 1));
    if (note.kind != NoteKind::setting) continue;
    if (name == "git_commit") {
      facts.git_commit = note.text.substr(space + 1);
    } else {
      std::erase_if(facts.settings, [&](const auto& earlier) { return earlier.first == name; });
      facts.settings.emplace_back(name, note.text.substr(space + 1));
    }
  }
  add_requested_settings(facts, run.start.options);
  return facts;
}

std::vector<Message> find_final_errors(const Run& run, std::vector<Message> messages) {
  // Messages from two processes may be stored in either order.
  std::ranges::stable_sort(messages, {}, &Message::time_s);
  constexpr double kLongestGapS = 10;
  // A job may outlive a thread's error by hours. But one that has stopped working may be waiting for that thread.
  const auto at_work = std::ranges::find_last_if(run.intervals, [](const Totals& interval) {
    Nanos cpu_ns = 0;
    for (const StageTotals& stage : interval.stages) cpu_ns += stage.cpu_ns + stage.helper_cpu_ns;
    return interval.job.steps > 0 || ratio(cpu_ns, interval.covered_ns) > 0.2;
  });
  double from_s = seconds((at_work.empty() ? 0 : at_work.front().end_ns) - kLongestShutdown);
  std::vector<Message> errors;
  if (run.ending && run.ending->exit_code == 0) return errors;
  for (const Message& message : messages | std::views::reverse) {
    if (message.level != "error" || message.time_s < from_s) continue;
    errors.insert(errors.begin(), message);
    from_s = message.time_s - kLongestGapS;
  }
  return errors;
}

}  // namespace stallwatch
