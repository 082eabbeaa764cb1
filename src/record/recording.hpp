// The launcher's handle on the recorder process. Nothing here depends on the recorder or waits long for it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "record/arena_owner.hpp"
#include "record/companion.hpp"
#include "record/guard.hpp"
#include "record/recorder.hpp"
#include "runs/joining.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// A string in a fixed buffer, so that an IpcSocket can carry it. Longer text is truncated.
class Words {
 public:
  Words(std::string_view text = "") { text.copy(letters_.data(), letters_.size() - 1); }
  [[nodiscard]] std::string str() const { return letters_.data(); }

 private:
  std::array<char, 256> letters_{};
};

// How the job ended, as the launcher reports it to the recorder.
struct JobEnd {
  Nanos wall_ns = 0;
  int exit_code = -1;
  int signal = 0;
  bool trial_is_over = false;
  bool is_stopped = false;
  Words reason;  // The guard's reason, or empty if the user stopped the job.
};

// An Alarm in the form that the recorder sends to the launcher.
struct Call {
  Alarm::Kind kind{};
  Words text;
};

struct RecordingPlan {
  std::filesystem::path home;
  RunStart start;
  Nanos origin = 0;
  Sampling sampling;
  std::optional<Joining> joining;
  std::vector<std::string> unseen;
  Orders orders;
  Secrets secrets;
  const ArenaOwner* lent_arena = nullptr;  // This is set for a job that is already running.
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
  [[nodiscard]] int descriptor() const { return recorder_ ? recorder_->line().descriptor() : -1; }

  // Returns the plan's limit, minus the time that earlier attempts took.
  [[nodiscard]] const std::optional<Cap>& cap() const { return cap_; }
  [[nodiscard]] std::optional<Call> take_call() const {
    return recorder_ ? recorder_->line().receive<Call>() : std::nullopt;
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
  std::optional<Companion> recorder_;
  std::optional<JobEnd> unwritten_end_;
  std::optional<Cap> cap_;
};

}  // namespace stallwatch
