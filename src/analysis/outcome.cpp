#include "analysis/outcome.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <format>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

std::string signal_name(std::int64_t number) {
  static constexpr std::array<std::pair<int, const char*>, 15> kNames{{
      {SIGHUP, "SIGHUP"},
      {SIGINT, "SIGINT"},
      {SIGQUIT, "SIGQUIT"},
      {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"},
      {SIGBUS, "SIGBUS"},
      {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"},
      {SIGUSR1, "SIGUSR1"},
      {SIGSEGV, "SIGSEGV"},
      {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"},
      {SIGALRM, "SIGALRM"},
      {SIGTERM, "SIGTERM"},
      {SIGXCPU, "SIGXCPU"},
  }};
  const auto* known = std::ranges::find(kNames, number, &std::pair<int, const char*>::first);
  return known != kNames.end() ? known->second : std::format("signal {}", number);
}

std::pair<std::string, std::string> state_and_outcome(const Run& run) {
  if (run.live) return {"running", "still running"};
  if (!run.ending) return {"lost", "lost"};
  const RunEnding& ending = *run.ending;
  if (!ending.stop_reason.empty()) return {"stopped", "stopped: " + ending.stop_reason};
  if (ending.signal) return {"killed", "killed by " + signal_name(*ending.signal)};
  if (run.start.source == Source::trace || run.start.source == Source::log) return {"finished", "imported"};
  if (run.start.source == Source::watch) return {"finished", "ended (only its parent knows how)"};
  if (!ending.exit_code) return {"lost", "ended with an unknown status"};
  if (*ending.exit_code == 0) return {"finished", "finished"};
  return {"failed", std::format("failed with exit status {}", *ending.exit_code)};
}

std::string describe_wait(std::int64_t reason, const std::string& channel) {
  switch (static_cast<WaitReason>(reason)) {
    case WaitReason::get: return "began to wait for an item from " + channel;
    case WaitReason::put: return "began to wait for room in " + channel;
    case WaitReason::lock: return "began to wait for a lock";
    case WaitReason::future: return "began to wait for a result";
    case WaitReason::join: return "began to wait for a thread or process to end";
    default: return "began to wait for another thread";
  }
}

std::string describe(const LastEvent& event, const std::string& channel) {
  switch (event.kind) {
    case Kind::put: return "put an item in " + channel;
    case Kind::get: return "took an item from " + channel;
    case Kind::miss: return "gave up on " + channel;
    case Kind::wait_begin: return describe_wait(event.arg, channel);
    case Kind::wait_end: return "woke from a wait";
    case Kind::wake: return "woke another thread";
    case Kind::span_begin:
    case Kind::call_begin: return "entered " + event.name;
    case Kind::span_end:
    case Kind::call_end: return "left " + event.name;
    case Kind::task_begin: return "began a task";
    case Kind::task_end: return "finished a task";
    default: return "finished a step";
  }
}

}  // namespace

RunSummary describe_run(const Run& run) {
  const auto [state, outcome] = state_and_outcome(run);
  RunSummary facts{.name = run.start.name,
                   .state = state,
                   .outcome = outcome,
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
  return facts;
}

std::vector<LastMoment> describe_last_events(const Run& run, const std::vector<ChannelReport>& channels) {
  std::vector<LastMoment> moments;
  std::map<std::int64_t, std::string> names;
  for (const ChannelReport& channel : channels) {
    for (const std::int64_t id : channel.ids) names.emplace(id, channel.name);
  }
  for (const LastEvent& event : run.last_events) {
    std::string text = describe(event, names.try_emplace(event.channel, "a queue").first->second);
    if (!event.inside.empty() && event.inside != event.name) text += ", inside " + event.inside;
    moments.push_back({.time_s = seconds(event.time_ns), .stage = event.stage, .text = text});
  }
  return moments;
}

}  // namespace stallwatch
