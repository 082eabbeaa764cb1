#include "record/launcher.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "analysis/units.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "events/arena.hpp"
#include "events/clock.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "record/notifier.hpp"
#include "record/pipe_drain.hpp"
#include "record/recording.hpp"
#include "record/signal_relay.hpp"
#include "runs/capture.hpp"
#include "runs/folder.hpp"
#include "runs/profile_request.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

std::optional<Cap> nearest_cap(const Launch& job, std::int64_t hosts) {
  constexpr double kLongest = 1e18;
  std::optional<Cap> nearest = job.guard.cap;
  const auto consider = [&](Nanos at, std::string words) {
    if (!nearest || at < nearest->at) nearest = {.at = at, .words = std::move(words)};
  };
  if (job.max_time) consider(*job.max_time, "--max-time " + format_duration(seconds(*job.max_time)));
  if (job.max_cost && job.usd_per_hour > 0) {
    const double hours = *job.max_cost / (*job.usd_per_hour * static_cast<double>(hosts));
    consider(static_cast<Nanos>(std::min(hours * 3600 * kSecond, kLongest)),
             "--max-cost " + format_dollars(*job.max_cost));
  }
  return nearest;
}

RecordingPlan plan_recording(const Launch& job, const std::vector<std::string>& environment, Nanos origin) {
  RecordingPlan plan{
      .home = runs_home(),
      .start = describe_start(job.name.empty() ? job.join.value_or("") : job.name, job.command, job.secrets, origin),
      .origin = origin,
      .sampling = {.activity = !std::ranges::contains(job.without, "stacks"),
                   .gpus = !std::ranges::contains(job.without, "nvml")},
      .profile = job.profile,
      .joining = find_joining(job.command, environment),
      .guard = job.guard,
      .secrets = job.secrets};
  const Joining found = plan.joining.value_or(Joining{});
  if (job.join) plan.joining = {.id = *job.join, .is_given = true};
  plan.guard.cap = nearest_cap(job, found.hosts);
  plan.start.attempt = found.attempt;
  plan.start.usd_per_hour = job.usd_per_hour;
  plan.start.total_steps = job.total_steps;
  std::error_code is_gone;
  const auto folder = std::filesystem::current_path(is_gone);
  plan.start.folder = is_gone ? "/" : folder;
  plan.start.options = job.options;
  if (job.traces_kernels && has_another_profiler()) {
    plan.unseen.push_back(std::string("kernels: another profiler is loaded through ") + kCudaInjection +
                          ", so stallwatch did not trace them");
  }
  return plan;
}

// Everything that the launcher watches while the job runs.
struct JobMonitor {
  const Launch& job;
  const SignalRelay* relay = nullptr;
  const Recording* recording = nullptr;
  Notifier* notifier = nullptr;
  std::optional<Nanos> trial;
  std::optional<Cap> cap;  // The launcher enforces this too, in case the recorder dies.

  // A trial ends with a profile, which needs a few more steps.
  [[nodiscard]] bool waits_for_profile(Nanos age) const {
    constexpr Nanos kLongestProfile = 60 * kSecond;
    return recording != nullptr && age < job.trial.value_or(0) + kLongestProfile && is_profiling(recording->summary());
  }

  // Handles the recorder's pending alarms, and returns the reason if the job must be stopped.
  [[nodiscard]] std::optional<FixedString> handle_alarms(int pid) const {
    while (const auto call = recording->take_alarm()) {
      if (call->kind == Alarm::Kind::stop) return call->text;
      job.warn(call->text.str());
      notifier->notify({.kind = call->kind, .text = call->text.str()});
      if (call->kind == Alarm::Kind::checkpoint) kill(pid, job.guard.checkpoint_signal);
    }
    return std::nullopt;
  }
};

// Leaves the job as a zombie, so that the recorder can read its /proc entry once more.
JobEnd wait_for_job(int job, Nanos origin, JobMonitor monitor) {
  sigset_t all;
  sigfillset(&all);
  Nanos interrupted_at = 0;
  while (true) {
    siginfo_t change{};
    waitid(P_PID, job, &change, WEXITED | WNOHANG | WNOWAIT);
    const Nanos age = monotonic_now() - origin;
    if (change.si_pid == job) {
      return change.si_code == CLD_EXITED
                 ? JobEnd{.wall_ns = age, .exit_code = change.si_status, .interrupted_at_ns = interrupted_at}
                 : JobEnd{.wall_ns = age, .signal = change.si_status};
    }
    if (monitor.trial && age >= *monitor.trial) {
      if (!monitor.waits_for_profile(age) || interrupted_at > 0) return {.wall_ns = age, .trial_is_over = true};
      monitor.trial = age + (20 * kMillisecond);
    }
    if (monitor.cap && age >= monitor.cap->at) {
      if (monitor.recording == nullptr || !is_kept(monitor.recording->summary().parent_path()))
        return {.wall_ns = age, .is_stopped = true, .reason = FixedString(monitor.cap->reason())};
      monitor.cap.reset();
    }
    waitid(P_PID, job, &change, WSTOPPED | WNOHANG);
    if (change.si_pid == job && monitor.relay != nullptr) {
      monitor.relay->stop_like(job, change.si_status);
      continue;
    }
    const Nanos left =
        std::min(monitor.trial.value_or(age + (3600 * kSecond)), monitor.cap ? monitor.cap->at : INT64_MAX) - age;
    const timespec limit = as_timespec(left);
    siginfo_t signal{};
    if (sigtimedwait(&all, &signal, &limit) <= 0 || signal.si_signo == SIGCHLD) continue;
    if (monitor.recording != nullptr && signal.si_signo == SIGRTMIN &&
        signal.si_pid == monitor.recording->recorder_pid()) {
      if (const auto reason = monitor.handle_alarms(job))
        return {.wall_ns = age, .is_stopped = true, .reason = *reason};
    } else if (monitor.relay != nullptr) {
      if (signal.si_signo == SIGINT || signal.si_signo == SIGTERM || signal.si_signo == SIGHUP)
        interrupted_at = monotonic_now() - origin;
      monitor.relay->forward(signal, job);
    }
  }
}

std::optional<Capture> start_capture(const Launch& job, const std::optional<Recording>& recording,
                                     std::vector<std::string>& environment) {
  if (!job.is_detached && !job.is_supervised) return std::nullopt;
  Capture capture(job.is_detached ? std::optional(output_path(recording->summary())) : std::nullopt, job.secrets);
  const std::string start = std::string(kCaptureVariable) + '=';
  std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(start); });
  environment.push_back(start + capture.address());
  return capture;
}

// srun kills every task once one exits with an error, which would interrupt the other hosts' checkpoints.
void wait_for_other_hosts(const std::filesystem::path& summary) {
  const auto summaries = summaries_in(summary.parent_path());
  const auto is_running = [](const std::filesystem::path& each) { return is_live(open_to_read(each)); };
  for (const Nanos deadline = monotonic_now() + (2 * kStopGrace);
       std::ranges::any_of(summaries, is_running) && monotonic_now() < deadline;)
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

void conclude(const Launch& job, const Recording& recording) {
  constexpr Nanos kTimeout = 10 * kSecond;
  const auto guarded = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      job.warn(error.what());
    }
  };
  guarded([&] {
    HelperProcess("sw-report", [&](const IpcSocket&) {
      guarded([&] { recording.complete(); });
      guarded([&] { job.conclude(recording.summary().parent_path()); });
      return 0;
    }).finish(kTimeout);
  });
}

}  // namespace

int launch(const Launch& job) {
  const Nanos origin = monotonic_now();
  const InheritedSignals signals;
  std::vector<std::string> environment = current_environment();
  std::optional<SignalRelay> relay;
  std::optional<Recording> recording;
  try {
    relay.emplace(job.command);
    recording.emplace(plan_recording(job, environment, origin));
    if (!recording->arena_address().empty())
      environment = job_environment(environment, recording->arena_address(), recording->summary().parent_path(),
                                    job.package, job.without, job.traces_kernels);
    if (job.guard.has_hang_rule()) environment.push_back(std::string(kWatchProgressVariable) + "=1");
    if (recording->cap())
      environment.push_back("STALLWATCH_CHECKPOINT=" + (recording->summary().parent_path() / kCheckpointFile).string());
  } catch (const std::exception& error) {
    if (job.is_detached) throw;
    job.warn(std::string(error.what()) + "; the job runs unrecorded");
    if (!job.guard.rules.empty()) job.warn("the job is not recorded, so --stop-if and --alert-if are inactive");
    if (!job.trial && !nearest_cap(job, 1)) {
      relay.reset();
      signals.restore();
      become_job(job.command, environment);
    }
  }

  int pid = 0;
  std::optional<Capture> capture;
  std::optional<PipeDrain> drain;
  try {
    capture = start_capture(job, recording, environment);
    // Slurm ends the job when this process dies, so a pipe adds no risk there.
    if (capture && job.is_supervised && !environment_variable("SLURM_STEP_ID").empty())
      drain.emplace(capture->take_input());
    const Descriptor output = drain ? drain->take_input() : capture ? capture->take_input() : Descriptor();
    pid = spawn_job(job.command, environment, signals, output.get());
    if (job.is_detached) dup2(output.get(), STDERR_FILENO);
  } catch (const Error&) {
    if (recording) recording->discard();
    throw;
  }
  if (recording) recording->watch(pid);
  if (job.after_start) job.after_start(recording->summary());
  std::vector<int> kept = drain ? drain->descriptors() : std::vector<int>();
  kept.insert(kept.end(), {STDERR_FILENO, relay ? relay->descriptor() : -1, recording ? recording->descriptor() : -1});
  close_descriptors_except(kept);

  const bool is_marked = recording && !recording->arena_address().empty();
  const std::string mark = is_marked ? arena::kVariable + ('=' + recording->arena_address()) : "";
  Notifier notifier(job.guard.notify, recording ? recording->summary().parent_path().filename().string() : job.name,
                    job.warn);
  JobEnd end = wait_for_job(pid, origin,
                            {.job = job,
                             .relay = relay ? &*relay : nullptr,
                             .recording = recording ? &*recording : nullptr,
                             .notifier = &notifier,
                             .trial = job.trial,
                             .cap = recording ? recording->cap() : nearest_cap(job, 1)});
  const std::string reason = end.reason.str();
  if (!reason.empty()) {
    job.warn("stopping the job: " + reason);
    notifier.notify({.kind = Alarm::Kind::stop, .text = reason});
  }
  if (end.is_stopped) {
    end_job_tree(pid, mark, kStopGrace);
    end = wait_for_job(pid, origin, {.job = job});
    end.is_stopped = true;
    end.reason = FixedString(reason);
  }
  if (recording) recording->finish(end);
  if (end.trial_is_over) end_job_tree(pid, mark, kTrialGrace);
  waitpid(pid, nullptr, 0);
  relay.reset();
  if (drain) drain->flush();
  if (capture) capture->flush();
  if (recording && job.is_supervised && end.is_stopped) wait_for_other_hosts(recording->summary());
  if (recording) conclude(job, *recording);
  notifier.finish();
  if (!reason.empty()) return kStoppedByGuard;
  if (end.signal != 0) raise_with_default_action(end.signal);
  return end.signal != 0 ? 128 + end.signal : std::max(end.exit_code, 0);
}

}  // namespace stallwatch
