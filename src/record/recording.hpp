// The launcher's hold on the recorder process. Nothing here waits long for it or depends on it.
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

// Text of a fixed size, for a Line to carry.
class Words {
 public:
  Words(std::string_view text = "") { text.copy(letters_.data(), letters_.size() - 1); }
  [[nodiscard]] std::string str() const { return letters_.data(); }

 private:
  std::array<char, 256> letters_{};
};

// How the job ended, as the launcher tells the recorder.
struct JobEnd {
  Nanos wall_ns = 0;
  int exit_code = -1;
  int signal = 0;
  bool trial_is_over = false;
  bool is_stopped = false;
  Words reason;  // the guard's; empty if the user stopped it
};

// An Alarm, as the recorder sends it to the launcher.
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
  const ArenaOwner* lent_arena = nullptr;  // of a job that is running already
};

// An empty name is made from the command and the time.
RunStart describe_start(const std::string& name, const std::vector<std::string>& command, Secrets secrets,
                        Nanos origin);

class Recording {
 public:
  // Makes or joins the run's folder, and starts the recorder. Throws Error.
  explicit Recording(RecordingPlan plan);

  [[nodiscard]] const std::filesystem::path& summary() const { return summary_; }
  // Empty if there is no shared memory.
  [[nodiscard]] const std::string& arena_address() const { return arena_address_; }
  [[nodiscard]] int descriptor() const { return recorder_ ? recorder_->line().descriptor() : -1; }

  // The plan's, less the time that earlier attempts took.
  [[nodiscard]] const std::optional<Cap>& cap() const { return cap_; }
  [[nodiscard]] std::optional<Call> take_call() const {
    return recorder_ ? recorder_->line().receive<Call>() : std::nullopt;
  }
  // A signal from this process says that there is a call to take.
  [[nodiscard]] int recorder_pid() const { return recorder_ ? recorder_->pid() : -1; }

  void watch(int job);
  void finish(const JobEnd& end);
  // Writes the ending in place of a recorder that could not. Throws Error.
  void complete() const;
  // For a job that never started.
  void discard();

 private:
  std::filesystem::path summary_;
  std::string arena_address_;
  std::optional<Companion> recorder_;
  std::optional<JobEnd> unwritten_end_;
  std::optional<Cap> cap_;
};

}  // namespace stallwatch
