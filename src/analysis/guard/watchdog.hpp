// Evaluates one rule as a run proceeds, and raises its warning, alert or stop once each.
#pragma once

#include <vector>

#include "analysis/guard/hang.hpp"
#include "analysis/guard/rule.hpp"

namespace stallwatch {

class Watchdog {
 public:
  explicit Watchdog(Rule rule, std::optional<std::int64_t> total_steps = {})
      : rule_(std::move(rule)), hang_(rule_.timeout, total_steps) {}

  // Call this once per interval.
  std::vector<Alarm> check(const Observation& now);
  // Call this instead of check() while a nested run receives the job's progress events.
  std::vector<Alarm> check_with_nested_run(const Observation& now);
  // Returns whether this rule would stop the job if the ranks on other hosts were waiting too.
  [[nodiscard]] bool waits_for_other_hosts() const { return rule_.stops && hang_.do_all_ranks_wait(); }

 private:
  // Each returns nothing while the job provides no data for the rule.
  std::optional<RuleState> read_loss(const Observation& now);
  std::optional<RuleState> read_idle_gpu(const Totals& interval);
  [[nodiscard]] std::string describe_missing_signal() const;

  Rule rule_;
  HangDetector hang_;
  Nanos gpu_idle_ns_ = 0;
  bool has_signal_ = false;
  bool is_gpu_idle_ = false;
  bool has_reported_missing_signal_ = false;
  bool has_reported_nested_run_ = false;
  bool has_warned_ = false;
  bool has_alerted_ = false;
  bool has_stopped_ = false;
};

}  // namespace stallwatch
