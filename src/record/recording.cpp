#include "record/recording.hpp"

#include <array>
#include <ctime>
#include <thread>

#include "base/error.hpp"
#include "record/job_process.hpp"
#include "runs/command_line.hpp"
#include "runs/folder.hpp"
#include "store/layout.hpp"
#include "system/machine.hpp"

namespace stallwatch {
namespace {

RunEnding ending_of(const JobEnd& end) {
  RunEnding ending{.wall_ns = end.wall_ns,
                   .stop_reason = end.trial_is_over ? "its trial was over"
                                  : end.is_stopped  ? "on request"
                                                    : ""};
  if (end.exit_code >= 0) ending.exit_code = end.exit_code;
  if (end.signal != 0) ending.signal = end.signal;
  return ending;
}

int record(const Line& launcher, Journal& journal, Recorder& recorder, bool was_running) {
  const int launcher_pid = getppid();
  while (!launcher.wait(-1)) {
  }
  const auto job = launcher.receive<int>();
  if (!job) return 1;
  recorder.watch(*job, was_running);
  if (const auto commit = git_commit()) journal.note(0, NoteKind::setting, "git_commit " + *commit);
  while (!launcher.wait(recorder.tick())) {
    if (!was_running && journal.take_stop_request() && getppid() == launcher_pid) kill(launcher_pid, SIGRTMIN);
  }
  const auto end = launcher.receive<JobEnd>();
  // The launcher was killed. The job goes on, and so does its record.
  bool is_stopped = false;
  while (!end && recorder.is_watching(*job)) {
    if (!was_running && journal.take_stop_request()) {
      is_stopped = true;
      end_job_tree(*job, "", kStopGrace);
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(recorder.tick()));
  }
  const Nanos recorded = recorder.finish();
  journal.finish(ending_of(end.value_or(JobEnd{.wall_ns = recorded, .is_stopped = is_stopped})));
  return 0;
}

}  // namespace

RunStart describe_start(const std::string& name, const std::vector<std::string>& command,
                        const std::vector<std::string>& environment, Nanos origin) {
  RunStart start{.name = name,
                 .command = mask_secrets(command, environment),
                 .host = host_name(),
                 .started_at_unix_ns = unix_time_of(origin)};
  if (start.name.empty()) {
    const std::time_t now = start.started_at_unix_ns / kSecond;
    std::tm local{};
    std::array<char, 32> stamp{};
    std::strftime(stamp.data(), stamp.size(), "-%m%d-%H%M%S", localtime_r(&now, &local));
    start.name = (command.empty() ? "run" : job_title(start.command)) + stamp.data();
  }
  return start;
}

Recording::Recording(RecordingPlan plan) {
  RunStart& start = plan.start;
  const std::filesystem::path folder =
      plan.joining ? join_run_folder(plan.home, start.name, *plan.joining) : create_run_folder(plan.home, start.name);
  start.name = folder.filename();
  summary_ = summary_path(folder, ".unclaimed");
  try {
    summary_ = claim_summary(folder, start.host);
    // Made here, so that the launcher hears of a failure; its copies close when this returns.
    Journal journal(summary_);
    journal.begin(start);
    for (const std::string& lack : plan.unseen) journal.note(0, NoteKind::unseen, lack);
    std::optional<ArenaOwner> own_arena;
    const ArenaOwner* arena = plan.lent_arena;
    try {
      if (arena == nullptr) arena = &own_arena.emplace();
    } catch (const Error& error) {
      journal.note(0, NoteKind::unseen, std::string("the job is only sampled: ") + error.what());
    }
    recorder_.emplace("sw-recorder", [&](const Line& launcher) {
      setsid();  // out of the terminal's reach
      close_descriptors_except({STDERR_FILENO, launcher.descriptor(), journal.summary().descriptor(),
                                arena != nullptr ? arena->descriptor() : -1});
      Recorder recorder(journal, arena, plan.origin, plan.sampling);
      return record(launcher, journal, recorder, plan.lent_arena != nullptr);
    });
    if (arena != nullptr) arena->header().recorder_pid = recorder_->pid();
    if (own_arena) arena_address_ = own_arena->address(recorder_->pid());
  } catch (const Error&) {
    discard();
    throw;
  }
}

void Recording::watch(int job) {
  if (recorder_) recorder_->line().send(job);
}

void Recording::finish(const JobEnd& end) {
  constexpr Nanos kPatience = 3 * kSecond;
  if (!recorder_) return;
  recorder_->line().send(end);
  if (!recorder_->finish(kPatience)) unwritten_end_ = end;
  recorder_.reset();
}

void Recording::complete() const {
  if (unwritten_end_) SummaryWriter(summary_).write(ending_of(*unwritten_end_), {});
}

void Recording::discard() {
  recorder_.reset();
  // Other hosts may have joined the folder.
  std::error_code ignored;
  std::filesystem::remove(output_path(summary_), ignored);
  std::filesystem::remove(summary_, ignored);
  std::filesystem::remove(summary_.parent_path(), ignored);
}

}  // namespace stallwatch
