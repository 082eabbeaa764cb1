// The launcher's handle on the recorder process. Nothing here depends on the recorder or waits long for it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "record/arena_owner.hpp"
#include "record/guard.hpp"
#include "record/helper_process.hpp"
#include "record/recorder.hpp"
#include "runs/joining.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// A string in a fixed buffer, so that an IpcSocket can carry it. Longer text is truncated.
class FixedString {
 public:
  FixedString(std::string_view text = "") { text.copy(chars_.data(), chars_.size() - 1); }
  [[nodiscard]] std::string str() const { return chars_.data(); }

 private:
  std::array<char, 256> chars_{};
};

// How the job ended, as the launcher reports it to the recorder.
struct JobEnd {
  Nanos wall_ns = 0;
  int exit_code = -1;
  int signal = 0;
  bool trial_is_over = false;
  bool is_stopped = false;
  Nanos interrupted_at_ns = 0;  // It is 0 if the job was sent no signal to stop.
  FixedString reason;           // The guard's reason, or empty if the user stopped the job.
};

// An Alarm in the form that the recorder sends to the launcher.
struct AlarmMessage {
  Alarm::Kind kind{};
  FixedString text;
};

struct RecordingPlan {
  std::filesystem::path home;
  RunStart start;
  Nanos origin = 0;
  Sampling sampling;
  ProfilePlan profile;
  std::optional<Joining> joining;
  std::vector<std::string> unseen;
  GuardOptions guard;
  Secrets secrets;
  const ArenaOwner* existing_arena = nullptr;  // This is set for a job that is already running.
};

// Builds a run's start record. An empty name is replaced by one made from the command and the time.
RunStart describe_start(const std::string& name, const std::vector<std::string>& command, Secrets secrets,
                        Nanos origin);

class Recording {
 public:
  // Creates or joins the run's folder, and starts the recorder. Throws Error.
  explicit Recording(RecordingPlan plan);

  [[nodiscard]] const std::filesystem::path& summary() const { return summary_; }
  // This is empty if shared memory is unavailable.
  [[nodiscard]] const std::string& arena_address() const { return arena_address_; }
  [[nodiscard]] int descriptor() const { return recorder_ ? recorder_->ipc().descriptor() : -1; }

  // Returns the plan's limit, minus the time that earlier attempts took.
  [[nodiscard]] const std::optional<Cap>& cap() const { return cap_; }
  [[nodiscard]] std::optional<AlarmMessage> take_alarm() const {
    return recorder_ ? recorder_->ipc().receive<AlarmMessage>() : std::nullopt;
  }
  // A signal from this process means that an alarm is waiting.
  [[nodiscard]] int recorder_pid() const { return recorder_ ? recorder_->pid() : -1; }

  void watch(int job);
  void finish(const JobEnd& end);
  // Writes the run's ending if the recorder failed to. Throws Error.
  void complete() const;
  // Deletes the run of a job that never started.
  void discard();

 private:
  std::filesystem::path summary_;
  std::string arena_address_;
  std::optional<HelperProcess> recorder_;
  std::optional<JobEnd> unwritten_end_;
  std::optional<Cap> cap_;
};

}  // namespace stallwatch
