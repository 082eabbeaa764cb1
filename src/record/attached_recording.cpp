#include "record/attached_recording.hpp"

#include <unistd.h>

#include "events/clock.hpp"
#include "record/job_environment.hpp"
#include "runs/folder.hpp"
#include "system/proc.hpp"

namespace stallwatch {

std::string AttachedRecording::arena_address() const { return arena_.address(getpid()); }

std::filesystem::path AttachedRecording::begin(const std::string& name, std::optional<double> usd_per_hour) {
  arena_.forget_records();
  origin_ = monotonic_now();
  Secrets secrets(current_environment());
  secrets.follow(arena_.secrets());
  RunStart start = describe_start(name, Proc().strings(pid_, "cmdline"), secrets, origin_);
  start.usd_per_hour = usd_per_hour;
  recording_.emplace(RecordingPlan{
      .home = runs_home(), .start = start, .origin = origin_, .secrets = secrets, .existing_arena = &arena_});
  recording_->watch(pid_);
  return recording_->summary().parent_path();
}

void AttachedRecording::end(int exit_code) {
  if (!recording_) return;
  recording_->finish({.wall_ns = monotonic_now() - origin_, .exit_code = exit_code});
  recording_->complete();
  recording_.reset();
}

}  // namespace stallwatch
