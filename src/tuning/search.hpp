// Chooses the trials, keeps the settings that gain and leave the results alone, and confirms them together.
#pragma once

#include <functional>

#include "tuning/trial_job.hpp"

namespace stallwatch::tuning {

struct SearchPlan {
  double budget_s = 600;
  std::vector<Setting> only;  // If this is empty, every setting may be tried.
  std::vector<Setting> skipped;
  // These report progress: a trial's start and end, and the start of a confirmation.
  std::function<void(const Trial&)> trying = [](const Trial&) {};
  std::function<void(const Trial&)> tried = [](const Trial&) {};
  std::function<void(const Config&)> confirming = [](const Config&) {};
};

// Throws Error if the job fails untuned or cannot be measured. When time runs out, or on an interruption, it returns
// the best so far.
Tuning search(TrialJob& job, const SearchPlan& plan);

}  // namespace stallwatch::tuning
