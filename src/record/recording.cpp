#include "record/recording.hpp"

#include <array>
#include <ctime>
#include <thread>

#include "base/error.hpp"
#include "record/job_process.hpp"
#include "record/notifier.hpp"
#include "runs/command_line.hpp"
#include "runs/folder.hpp"
#include "runs/stopping.hpp"
#include "store/layout.hpp"
#include "system/machine.hpp"

namespace stallwatch {
namespace {

RunEnding ending_of(const JobEnd& end) {
  RunEnding ending{.wall_ns = end.wall_ns, .stop_reason = end.reason.str()};
  if (end.trial_is_over) ending.stop_reason = "its trial was over";
  if (end.is_stopped && ending.stop_reason.empty()) ending.stop_reason = "on request";
  if (end.exit_code >= 0) ending.exit_code = end.exit_code;
  if (end.signal != 0) ending.signal = end.signal;
  return ending;
}

void tell_other_hosts(Journal& journal, const std::string& reason, Nanos now) {
  try {
    stop_other_hosts(journal.path(), reason);
  } catch (const Error& error) {
    journal.note(now, NoteKind::warning, error.what());
  }
}

int record(const Line& launcher, Journal& journal, Recorder& recorder, const RecordingPlan& plan) {
  const bool was_running = plan.lent_arena != nullptr;
  const int launcher_pid = getppid();
  while (!launcher.wait(-1)) {
  }
  const auto job = launcher.receive<int>();
  if (!job) return 1;
  recorder.watch(*job, was_running);
  if (const auto commit = git_commit()) journal.note(0, NoteKind::setting, "git_commit " + *commit);

  Guard guard(plan.orders, journal.path().parent_path(), plan.start.total_steps);
  std::vector<Alarm> alarms;
  journal.on_interval = [&](const Totals& interval) {
    for (Alarm& alarm : guard.see(interval, recorder.pids())) {
      journal.note(interval.end_ns, NoteKind::warning, alarm.text);
      if (alarm.kind == Alarm::Kind::stop) tell_other_hosts(journal, alarm.text, interval.end_ns);
      alarms.push_back(std::move(alarm));
    }
  };
  const auto take_alarms = [&] {
    if (const auto reason = was_running ? std::nullopt : journal.take_stop_request())
      alarms.push_back({.kind = Alarm::Kind::stop, .text = *reason});
    return std::exchange(alarms, {});
  };
  while (!launcher.wait(recorder.tick())) {
    if (getppid() != launcher_pid) continue;
    for (const Alarm& alarm : take_alarms()) {
      launcher.send(Call{.kind = alarm.kind, .text = Words(alarm.text)});
      kill(launcher_pid, SIGRTMIN);
    }
  }
  const auto end = launcher.receive<JobEnd>();
  // The launcher was killed. The job goes on, and so do its record and its guard.
  JobEnd own_end;
  Notifier notifier(plan.orders.notify, plan.start.name, [](const std::string&) {});
  while (!end && recorder.is_watching(*job)) {
    for (const Alarm& alarm : take_alarms()) {
      if (!alarm.text.empty()) notifier.tell(alarm);
      if (alarm.kind == Alarm::Kind::checkpoint) kill(*job, plan.orders.checkpoint_signal);
      if (alarm.kind != Alarm::Kind::stop) continue;
      own_end = {.is_stopped = true, .reason = Words(alarm.text)};
      end_job_tree(*job, "", kStopGrace);
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(recorder.tick()));
  }
  own_end.wall_ns = recorder.finish();
  journal.finish(ending_of(end.value_or(own_end)));
  notifier.finish();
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
    if (auto& cap = plan.orders.cap) {
      cap->at = std::max<Nanos>(cap->at - time_before(folder, start.attempt), 0);
      cap_ = cap;
      unlink((folder / kCheckpointFile).c_str());
    }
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
      return record(launcher, journal, recorder, plan);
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
  while (take_call()) {
  }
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
