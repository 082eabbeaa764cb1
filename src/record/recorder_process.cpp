#include "record/recorder_process.hpp"

#include <thread>
#include "base/error.hpp"
#include "record/job_process.hpp"
#include "record/notifier.hpp"
#include "runs/stop_request.hpp"
#include "system/machine.hpp"

namespace stallwatch {
namespace {

void tell_other_hosts(Journal& journal, const std::string& reason, Nanos now) {
  try {
    stop_other_hosts(journal.path(), reason);
  } catch (const Error& error) {
    journal.note(now, NoteKind::warning, error.what());
  }
}

}  // namespace

RunEnding ending_of(const JobEnd& end) {
  RunEnding ending{.wall_ns = end.wall_ns, .stop_reason = end.reason.str()};
  if (end.trial_is_over) ending.stop_reason = "its trial was over";
  if (end.is_stopped && ending.stop_reason.empty()) ending.stop_reason = "on request";
  if (end.exit_code >= 0) ending.exit_code = end.exit_code;
  if (end.signal != 0) ending.signal = end.signal;
  if (end.interrupted_at_ns > 0) ending.interrupted_at_ns = end.interrupted_at_ns;
  return ending;
}

int record_job(const IpcSocket& launcher, Journal& journal, Recorder& recorder, const RecordingPlan& plan) {
  const bool was_running = plan.existing_arena != nullptr;
  const int launcher_pid = getppid();
  while (!launcher.wait(-1)) {
  }
  const auto job = launcher.receive<int>();
  if (!job) return 1;
  recorder.watch(*job, was_running);
  if (const auto commit = git_commit()) journal.note(0, NoteKind::setting, "git_commit " + *commit);

  Guard guard(plan.guard, journal, recorder.tree(), plan.start.total_steps);
  std::vector<Alarm> alarms;
  journal.on_interval = [&](const Totals& interval) {
    for (Alarm& alarm : guard.check(interval)) {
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
      launcher.send(AlarmMessage{.kind = alarm.kind, .text = FixedString(alarm.text)});
      kill(launcher_pid, SIGRTMIN);
    }
  }
  const auto end = launcher.receive<JobEnd>();
  // If no end was received, the launcher was killed. The job continues, so recording and guarding continue too.
  JobEnd own_end;
  Notifier notifier(plan.guard.notify, plan.start.name, [](const std::string&) {});
  while (!end && recorder.is_watching(*job)) {
    for (const Alarm& alarm : take_alarms()) {
      if (!alarm.text.empty()) notifier.notify(alarm);
      if (alarm.kind == Alarm::Kind::checkpoint) kill(*job, plan.guard.checkpoint_signal);
      if (alarm.kind != Alarm::Kind::stop) continue;
      own_end = {.is_stopped = true, .reason = FixedString(alarm.text)};
      end_job_tree(*job, "", kStopGrace);
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(recorder.tick()));
  }
  own_end.wall_ns = recorder.finish();
  journal.finish(ending_of(end.value_or(own_end)));
  notifier.finish();
  return 0;
}

}  // namespace stallwatch
