#include "record/launcher.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <ctime>

#include "base/error.hpp"
#include "events/arena.hpp"
#include "events/clock.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "record/recording.hpp"
#include "record/signal_relay.hpp"
#include "runs/folder.hpp"

namespace stallwatch {
namespace {

RecordingPlan plan_recording(const Launch& job, const std::vector<std::string>& environment, Nanos origin) {
  RecordingPlan plan{
      .home = runs_home(),
      .start = describe_start(job.name.empty() ? job.join.value_or("") : job.name, job.command, environment, origin),
      .origin = origin,
      .sampling = {.activity = !std::ranges::contains(job.without, "stacks"),
                   .gpus = !std::ranges::contains(job.without, "nvml")},
      .joining = job.join ? Joining{.id = *job.join, .is_given = true} : find_joining(job.command, environment)};
  plan.start.usd_per_hour = job.usd_per_hour;
  plan.start.total_steps = job.total_steps;
  std::error_code is_gone;
  const auto folder = std::filesystem::current_path(is_gone);
  plan.start.folder = is_gone ? "/" : folder;
  plan.start.options = job.options;
  const char* tracer = std::getenv(kCudaInjection);
  if (job.traces_kernels && tracer != nullptr && *tracer != '\0' && !std::string_view(tracer).ends_with(kLibrary)) {
    plan.unseen.push_back(std::string("kernels: another profiler is in ") + kCudaInjection +
                          ", so stallwatch gave way");
  }
  return plan;
}

// Leaves the job a zombie, for the recorder to read once more.
JobEnd wait_for_job(int job, const SignalRelay* relay, int recorder, Nanos origin, std::optional<Nanos> trial) {
  sigset_t all;
  sigfillset(&all);
  while (true) {
    siginfo_t change{};
    waitid(P_PID, job, &change, WEXITED | WNOHANG | WNOWAIT);
    const Nanos age = monotonic_now() - origin;
    if (change.si_pid == job) {
      return change.si_code == CLD_EXITED ? JobEnd{.wall_ns = age, .exit_code = change.si_status}
                                          : JobEnd{.wall_ns = age, .signal = change.si_status};
    }
    if (trial && age >= *trial) return {.wall_ns = age, .trial_is_over = true};
    waitid(P_PID, job, &change, WSTOPPED | WNOHANG);
    if (change.si_pid == job && relay != nullptr) {
      relay->stop_like(job, change.si_status);
      continue;
    }
    const Nanos left = trial.value_or(age + (3600 * kSecond)) - age;
    const timespec limit{.tv_sec = left / kSecond, .tv_nsec = left % kSecond};
    siginfo_t signal{};
    if (sigtimedwait(&all, &signal, &limit) <= 0 || signal.si_signo == SIGCHLD) continue;
    if (signal.si_signo == SIGRTMIN && signal.si_pid == recorder) return {.wall_ns = age, .is_stopped = true};
    if (relay != nullptr) relay->pass_on(signal, job);
  }
}

void conclude(const Launch& job, const Recording& recording) {
  constexpr Nanos kPatience = 10 * kSecond;
  const auto guarded = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      job.warn(error.what());
    }
  };
  guarded([&] {
    Companion("sw-report", [&](const Line&) {
      guarded([&] { recording.complete(); });
      guarded([&] { job.conclude(recording.summary().parent_path()); });
      return 0;
    }).finish(kPatience);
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
  } catch (const std::exception& error) {
    if (job.before_start) throw;
    job.warn(std::string(error.what()) + "; the job runs unrecorded");
    if (!job.trial) {
      relay.reset();
      signals.restore();
      become_job(job.command, environment);
    }
  }

  int pid = 0;
  try {
    if (job.before_start) job.before_start(recording->summary());
    pid = spawn_job(job.command, environment, signals);
  } catch (const Error&) {
    if (recording) recording->discard();
    throw;
  }
  if (recording) recording->watch(pid);
  if (job.after_start) job.after_start();
  close_descriptors_except({STDERR_FILENO, relay ? relay->descriptor() : -1, recording ? recording->descriptor() : -1});

  const bool is_marked = recording && !recording->arena_address().empty();
  const std::string mark = is_marked ? arena::kVariable + ('=' + recording->arena_address()) : "";
  JobEnd end =
      wait_for_job(pid, relay ? &*relay : nullptr, recording ? recording->recorder_pid() : -1, origin, job.trial);
  if (end.is_stopped) {
    end_job_tree(pid, mark, kStopGrace);
    end = wait_for_job(pid, nullptr, -1, origin, std::nullopt);
    end.is_stopped = true;
  }
  if (recording) recording->finish(end);
  if (end.trial_is_over) end_job_tree(pid, mark, kTrialGrace);
  waitpid(pid, nullptr, 0);
  relay.reset();
  if (recording) conclude(job, *recording);
  if (end.signal != 0) suffer(end.signal);
  return end.signal != 0 ? 128 + end.signal : std::max(end.exit_code, 0);
}

}  // namespace stallwatch
