// One launch of the user's command for `tune`: recorded, protected, and connected to the agent in each rank.
//
// python/stallwatch/trials/agent.py is the other end.
#pragma once

#include <nlohmann/json.hpp>

#include "analysis/report.hpp"
#include "record/interruptions.hpp"
#include "record/launcher.hpp"
#include "trials/trial_folder.hpp"
#include "tuning/trial_job.hpp"
#include "undo/protected_process.hpp"

namespace stallwatch {

// The waiting calls throw tuning::LaunchEnded, or Error if the files could not be protected.
class TrialLaunch {
 public:
  using Message = nlohmann::json;

  // `deadline` is the end of the budget, on the monotonic clock.
  TrialLaunch(const Launch& job, const TrialFolder& folder, const Interruptions& interruptions, Nanos deadline);
  TrialLaunch(const TrialLaunch&) = delete;
  TrialLaunch& operator=(const TrialLaunch&) = delete;
  ~TrialLaunch() = default;

  // Returns once every rank has ended its first step.
  void await_ranks(Figure timeout_s);
  // Lets the ranks run on, untimed.
  void release_ranks() { ranks_.clear(); }
  // Sends the request to every rank, and returns their answers in order.
  std::vector<Message> ask(const Message& request, Figure timeout_s = {});
  // Lets time pass while the ranks wait between two steps.
  void wait(Nanos time);
  // Asks for a profile, lets the ranks run on until it has been stored or lost, and returns.
  void profile();
  // Ends the job and undoes its writes, if that has not happened yet.
  undo::Ending finish();

  [[nodiscard]] const Message& greeting() const { return greeting_; }
  [[nodiscard]] Nanos age() const { return monotonic_now() - began_; }
  [[nodiscard]] std::optional<Report> report(Nanos until) const;

 private:
  struct Rank {
    Descriptor socket;
    std::string unread;
    Message greeting;
    std::optional<Message> answer;
  };

  void poll_once();
  void read_from(Rank& rank);
  void adopt_newcomers();
  [[noreturn]] void end(tuning::LaunchEnded::Why why);
  [[nodiscard]] std::string describe_failure(int status) const;

  const Launch& job_;
  const Interruptions& interruptions_;
  std::filesystem::path runs_;
  Nanos began_ = monotonic_now();
  Nanos deadline_;
  Nanos heard_ = 0;  // A hang is timed from here.
  Descriptor listener_;
  Descriptor errors_;
  std::string last_errors_;  // This is the end of the job's stderr, which is kept out of files.
  std::optional<undo::ProtectedProcess> process_;
  std::vector<Rank> newcomers_;
  std::vector<Rank> ranks_;
  Message greeting_;
  bool is_paused_ = false;
  bool has_new_ranks_ = false;
};

}  // namespace stallwatch
