#include "view/run_summary.hpp"

#include <algorithm>
#include <csignal>
#include <format>

#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string signal_name(std::int64_t number) {
  // clang-format off
  constexpr auto kNames = std::to_array<std::pair<int, const char*>>({
      {SIGHUP, "SIGHUP"}, {SIGINT, "SIGINT"}, {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"}, {SIGABRT, "SIGABRT"},
      {SIGBUS, "SIGBUS"}, {SIGFPE, "SIGFPE"}, {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"},
      {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}});
  // clang-format on
  const auto* known = std::ranges::find(kNames, number, &std::pair<int, const char*>::first);
  return known != kNames.end() ? known->second : std::format("signal {}", number);
}

bool is_imported(const RunSummary& run) { return run.source == Source::trace || run.source == Source::log; }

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

std::string describe_action(const LastEvent& event, const std::string& channel) {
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

std::string name_outcome(const RunSummary& run) {
  if (run.state == "running") return "still running";
  if (run.state == "stopped") return "stopped: " + run.reason;
  if (run.state == "killed") return "killed by " + signal_name(run.signal.value_or(0));
  if (run.state == "failed") return std::format("failed with exit status {}", run.exit_code.value_or(0));
  if (run.state == "lost" && !run.reason.empty()) return run.reason;
  if (run.state == "lost") return run.has_ending ? "ended with an unknown status" : "lost";
  if (is_imported(run)) return "imported";
  return run.source == Source::watch ? "ended (only its parent knows how)" : "finished";
}

std::string describe_outcome(const RunSummary& run) {
  if (!run.is_timed) return name_outcome(run);
  const char* link = !is_imported(run) || run.state != "finished" ? " after"
                     : run.source == Source::log                  ? ", a log of"
                                                                  : ", a trace of";
  return std::format("{}{} {}", name_outcome(run), link, format_duration(run.wall_s));
}

std::string describe_death(const RunSummary& run) { return (run.state == "killed" ? "was " : "") + name_outcome(run); }

std::string describe_event(const LastEvent& event, const std::vector<ChannelReport>& channels) {
  const auto channel = std::ranges::find_if(
      channels, [&](const ChannelReport& each) { return std::ranges::contains(each.ids, event.channel); });
  const bool is_inside = !event.inside.empty() && event.inside != event.name;
  return describe_action(event, channel != channels.end() ? channel->name : "a queue") +
         (is_inside ? ", inside " + event.inside : "");
}

std::vector<std::string> describe_unseen(const Measurements& measured) {
  const Quality& quality = measured.quality;
  std::vector<std::string> unseen;
  if (quality.recording_ended_s) {
    unseen.push_back(std::format("the recording ended at {}, and the job at {}",
                                 format_duration(*quality.recording_ended_s), format_duration(measured.run.wall_s)));
  }
  if (quality.dropped_events > 0)
    unseen.push_back(std::format("{} events came too fast and were dropped", quality.dropped_events));
  if (quality.unpaired_ranges > 0)
    unseen.push_back(
        std::format("{} ranges lack a start or an end, or end before they start", quality.unpaired_ranges));
  unseen.insert(unseen.end(), quality.unseen.begin(), quality.unseen.end());
  if (quality.missing_ranks > 0 && measured.training) {
    unseen.push_back(std::format("{} of the {} ranks; {}", quality.missing_ranks, measured.training->ranks,
                                 measured.run.source == Source::trace
                                     ? "import their traces with these"
                                     : "on other hosts, record them with the same --join"));
  }
  if (!quality.unfollowed.empty()) {
    unseen.insert(unseen.begin(), std::format("the steps and settings of {}: no hook follows it, so only its threads "
                                              "were sampled",
                                              quality.unfollowed));
  } else if (quality.lacks_phases) {
    unseen.emplace_back("the phases of a step, and metrics that the script does not log: PyTorch and JAX give those");
  }
  return unseen;
}

}  // namespace stallwatch
