// The guard's eyes, in the recorder: it holds the caps and the rules against each interval, and raises alarms.
#pragma once

#include <filesystem>

#include "analysis/vigil.hpp"
#include "system/traffic.hpp"

namespace stallwatch {

// When the job must have ended, in the time of this attempt.
struct Cap {
  Nanos at = 0;
  std::string words;  // "--max-cost $20.00"

  // The job is asked for a checkpoint, then told to end, and is gone by `at` but for a moment.
  [[nodiscard]] Nanos checkpoint_at() const { return at - std::min(at / 4, 300 * kSecond); }
  [[nodiscard]] std::string reason() const { return "it reached " + words; }
};

struct Orders {
  std::optional<Cap> cap;
  std::vector<Rule> rules;
  int checkpoint_signal = 0;
  std::string notify;  // a command or a URL
};

// `stallwatch keep` lifts the cap.
bool is_kept(const std::filesystem::path& run_folder);

class Guard {
 public:
  Guard(const Orders& orders, std::filesystem::path run_folder, std::optional<std::int64_t> total_steps);

  std::vector<Alarm> see(const Totals& interval, const std::vector<int>& pids, bool has_inner_run);

 private:
  void ask_for_checkpoint(const Totals& interval) const;

  std::optional<Cap> cap_;
  std::vector<Vigil> vigils_;
  std::filesystem::path folder_;
  TrafficMeter traffic_;
  bool counts_bytes_ = false;
  bool has_asked_ = false;
};

}  // namespace stallwatch
