// The guard runs in the recorder. It checks the limits and rules after each interval, and raises alarms.
#pragma once

#include <filesystem>

#include "analysis/guard/watchdog.hpp"
#include "record/other_hosts.hpp"
#include "record/thread_inspector.hpp"
#include "system/traffic.hpp"

namespace stallwatch {

// The time by which the job must have ended, counted from the start of this attempt.
struct Cap {
  Nanos at = 0;
  std::string words;  // An example is "--max-cost $20.00".

  // Returns when to ask the job for a checkpoint: five minutes or a quarter of the time before `at`, whichever is less.
  [[nodiscard]] Nanos checkpoint_at() const { return at - std::min(at / 4, 300 * kSecond); }
  [[nodiscard]] std::string reason() const { return "it reached " + words; }
};

struct GuardOptions {
  std::optional<Cap> cap;
  std::vector<Rule> rules;
  int checkpoint_signal = 0;
  std::string notify;  // This is a shell command or a URL.

  [[nodiscard]] bool has_hang_rule() const { return std::ranges::contains(rules, Rule::Kind::hang, &Rule::kind); }
};

// Returns whether `stallwatch keep` has removed the run's limit.
bool is_kept(const std::filesystem::path& run_folder);

class Guard {
 public:
  Guard(const GuardOptions& options, Journal& journal, JobTree& tree, std::optional<std::int64_t> total_steps);

  // Call this once per interval.
  std::vector<Alarm> check(const Totals& interval);

 private:
  std::vector<Alarm> check_rules(const Totals& interval, const ProgressMeter& progress);
  void ask_for_checkpoint(const Totals& interval) const;

  std::optional<Cap> cap_;
  std::vector<Watchdog> watchdogs_;
  Journal& journal_;
  JobTree& tree_;
  std::filesystem::path folder_;
  ThreadInspector inspector_{tree_, journal_.names};
  OtherHosts other_hosts_{journal_.path()};
  TrafficMeter traffic_;
  bool counts_bytes_ = false;
  bool has_asked_ = false;
};

}  // namespace stallwatch
