#include "record/recording.hpp"

#include <array>
#include <ctime>

#include "base/error.hpp"
#include "record/job_process.hpp"
#include "record/recorder_process.hpp"
#include "runs/folder.hpp"
#include "runs/secrets.hpp"
#include "runs/title.hpp"
#include "store/layout.hpp"
#include "system/machine.hpp"

namespace stallwatch {

RunStart describe_start(const std::string& name, const std::vector<std::string>& command, Secrets secrets,
                        Nanos origin) {
  RunStart start{.name = name,
                 .command = secrets.mask_command(command),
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
    if (auto& cap = plan.guard.cap) {
      cap->at = std::max<Nanos>(cap->at - time_before(folder, start.attempt), 0);
      cap_ = cap;
      unlink((folder / kCheckpointFile).c_str());
    }
    summary_ = claim_summary(folder, start.host);
    // The journal is created before the fork so that the launcher sees any failure. The launcher's copy closes on
    // return.
    Journal journal(summary_);
    journal.secrets = plan.secrets;
    journal.begin(start);
    for (const std::string& lack : plan.unseen) journal.note(0, NoteKind::unseen, lack);
    std::optional<ArenaOwner> own_arena;
    const ArenaOwner* arena = plan.existing_arena;
    try {
      if (arena == nullptr) arena = &own_arena.emplace();
    } catch (const Error& error) {
      journal.note(0, NoteKind::unseen, std::string("the job is only sampled: ") + error.what());
    }
    if (arena != nullptr) journal.secrets.follow(arena->secrets());
    std::optional<ProfileTaker> profiles;
    if (own_arena) profiles.emplace(plan.profile, own_arena->header().profile, journal);
    recorder_.emplace("sw-recorder", [&](const IpcSocket& launcher) {
      setsid();  // A new session keeps the terminal's signals away.
      close_descriptors_except({STDERR_FILENO, launcher.descriptor(), journal.summary().descriptor(),
                                arena != nullptr ? arena->descriptor() : -1});
      Recorder recorder(journal, arena, plan.origin, plan.sampling, profiles ? &*profiles : nullptr);
      return record_job(launcher, journal, recorder, plan);
    });
    if (arena != nullptr) arena->header().recorder_pid = recorder_->pid();
    if (own_arena) arena_address_ = own_arena->address(recorder_->pid());
  } catch (const Error&) {
    discard();
    throw;
  }
}

void Recording::watch(int job) {
  if (recorder_) recorder_->ipc().send(job);
}

void Recording::finish(const JobEnd& end) {
  constexpr Nanos kTimeout = 3 * kSecond;
  constexpr Nanos kTimeoutWithProfile = 20 * kSecond;
  if (!recorder_) return;
  const bool stores_a_profile = access(raw_profile_path(summary_).c_str(), F_OK) == 0;
  recorder_->ipc().send(end);
  while (take_alarm()) {
  }
  if (!recorder_->finish(stores_a_profile ? kTimeoutWithProfile : kTimeout)) unwritten_end_ = end;
  recorder_.reset();
}

void Recording::complete() const {
  if (unwritten_end_) SummaryWriter(summary_).write(ending_of(*unwritten_end_), {});
}

void Recording::discard() {
  recorder_.reset();
  // The folder is removed only if it is empty, because other hosts may have joined it.
  std::error_code ignored;
  std::filesystem::remove(output_path(summary_), ignored);
  std::filesystem::remove(summary_, ignored);
  std::filesystem::remove(summary_.parent_path(), ignored);
}

}  // namespace stallwatch
