// The rules of --stop-if and --alert-if, held against a run as it goes. docs/guard.md says what each counts.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

struct Rule {
  enum class Kind : std::uint8_t { hang, nan, idle_gpu };

  Kind kind{};
  Nanos patience = 0;
  bool stops = false;  // else it only alerts
  std::string words;   // as the user could type it
};

// "hang=10m", "nan" or "idle-gpu=5m". Throws bad_input.
Rule parse_rule(const std::string& text, bool stops);

// Whether a run ended with the text of a rule's alarm, which is all that is stored of it.
bool was_stopped_by_a_rule(const Run& run);

struct Alarm {
  enum class Kind : std::uint8_t { warning, alert, checkpoint, stop };

  Kind kind{};
  std::string text;
};

bool has_progress(const Totals& interval);

class Vigil {
 public:
  explicit Vigil(Rule rule, std::optional<std::int64_t> total_steps = {})
      : rule_(std::move(rule)), total_steps_(total_steps) {}

  // Takes each interval in turn, and the bytes that the job read and wrote in it.
  std::vector<Alarm> see(const Totals& interval, std::int64_t moved_bytes);
  // In place of see(), while a run inside this one keeps the job's progress to itself.
  std::vector<Alarm> see_beside_inner_run(const Totals& interval);

 private:
  // Each returns how far the rule is on its way to tripping, from 0 to 1; empty with no signal to go by.
  std::optional<double> weigh_hang(const Totals& interval, std::int64_t moved_bytes);
  std::optional<double> weigh_loss(const Totals& interval);
  std::optional<double> weigh_idle_gpu(const Totals& interval);
  bool has_left_its_work_behind(const Totals& interval);
  [[nodiscard]] std::string describe_fault() const;
  [[nodiscard]] std::string describe_lack() const;

  Rule rule_;
  std::optional<std::int64_t> total_steps_;
  Nanos still_ns_ = 0;
  std::map<std::pair<std::string, std::int64_t>, std::int64_t> bad_losses_;  // in a row, by name and rank
  std::set<std::string> pools_;                                              // the stages that have run tasks
  bool has_ended_a_bar_ = false;                                             // as the latest thing that any bar did
  bool has_signal_ = false;
  bool is_gpu_idle_ = false;
  bool was_pausing_ = false;
  bool has_told_of_lack_ = false;
  bool has_told_of_inner_run_ = false;
  bool has_warned_ = false;
  bool has_tripped_ = false;
};

}  // namespace stallwatch
