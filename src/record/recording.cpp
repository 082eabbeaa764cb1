#include "record/recording.hpp"

#include <thread>

#include "base/error.hpp"
#include "record/recorder.hpp"
#include "runs/folder.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

RunEnding ending_of(const JobEnd& end) {
  RunEnding ending{.wall_ns = end.wall_ns, .stop_reason = end.trial_is_over ? "its trial was over" : ""};
  if (end.exit_code >= 0) ending.exit_code = end.exit_code;
  if (end.signal != 0) ending.signal = end.signal;
  return ending;
}

int record(const Line& launcher, Journal& journal, Recorder& recorder) {
  while (!launcher.wait(-1)) {
  }
  const auto job = launcher.receive<int>();
  if (!job) return 1;
  recorder.watch(*job);
  while (!launcher.wait(recorder.tick())) {
  }
  const auto end = launcher.receive<JobEnd>();
  // The launcher was killed. The job goes on, and so does its record.
  while (!end && recorder.is_watching(*job)) std::this_thread::sleep_for(std::chrono::nanoseconds(recorder.tick()));
  const Nanos recorded = recorder.finish();
  journal.finish(ending_of(end.value_or(JobEnd{.wall_ns = recorded})));
  return 0;
}

}  // namespace

Recording::Recording(const std::filesystem::path& home, RunStart start, Nanos origin, bool samples_activity) {
  const std::filesystem::path folder = create_run_folder(home, start.name);
  start.name = folder.filename();
  summary_ = summary_path(folder, start.host);
  try {
    // Made here, so that the launcher hears of a failure; its copies close when this returns.
    Journal journal(summary_);
    journal.summary().mark_live();
    journal.summary().write(start);
    std::optional<ArenaOwner> arena;
    try {
      arena.emplace();
    } catch (const Error& error) {
      journal.note(0, NoteKind::unseen, std::string("the job is only sampled: ") + error.what());
    }
    recorder_.emplace("sw-recorder", [&](const Line& launcher) {
      setsid();  // out of the terminal's reach
      close_descriptors_except(
          {STDERR_FILENO, launcher.descriptor(), journal.summary().descriptor(), arena ? arena->descriptor() : -1});
      Recorder recorder(journal, arena ? &*arena : nullptr, origin, samples_activity);
      return record(launcher, journal, recorder);
    });
    if (arena) arena_address_ = arena->hand_to(recorder_->pid());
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
  std::error_code ignored;
  std::filesystem::remove_all(summary_.parent_path(), ignored);
}

}  // namespace stallwatch
