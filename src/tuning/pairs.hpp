// Pairs of neighbouring blocks, one without a change and one with it, and what they show together.
#pragma once

#include "tuning/tuning.hpp"

namespace stallwatch::tuning {

class Pairs {
 public:
  // Both are seconds for each unit of work.
  void add(double before, double after) { pairs_.emplace_back(before, after); }
  // The two sides were timed in separate launches, which differ by more than any pair shows.
  void mark_separate_launches() { are_separate_ = true; }

  [[nodiscard]] std::size_t size() const { return pairs_.size(); }
  [[nodiscard]] double before_per_s() const;
  // The range is a 95% interval for what these steps would show. There must be at least one pair.
  [[nodiscard]] Speedup speedup() const;
  // The range is for whole runs, which also differ from a few alternating steps.
  [[nodiscard]] Speedup claim() const;

  // Whether more pairs are unlikely to change `is_a_gain`.
  [[nodiscard]] bool is_decided() const;
  [[nodiscard]] bool is_a_gain() const;

 private:
  std::vector<std::pair<double, double>> pairs_;
  bool are_separate_ = false;
};

}  // namespace stallwatch::tuning
