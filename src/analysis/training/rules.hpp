// One rule for each finding of a training run. To add one: a file here, its declaration, and a line in judge.cpp.
#pragma once

#include "analysis/training/loop.hpp"

namespace stallwatch {

std::optional<Finding> find_input(const Loop& loop);
std::optional<Finding> find_worker_restart(const Loop& loop);
std::optional<Finding> find_oversubscription(const Loop& loop);
std::optional<Finding> find_startup(const Loop& loop);
std::optional<Finding> find_gc(const Loop& loop);
std::optional<Finding> find_checkpoint(const Loop& loop);
std::optional<Finding> find_evaluation(const Loop& loop);
std::optional<Finding> find_recompile(const Loop& loop);
std::optional<Finding> find_slow_rank(const Loop& loop);
std::optional<Finding> find_communication(const Loop& loop);
std::optional<Finding> find_work_outside_model(const Loop& loop);

// Null unless one rank holds the others.
const RankTotals* slow_rank(const Loop& loop);

// Why this rank waits for data, whatever the size of the loss.
Finding explain_input(const Loop& loop, const RankTotals& rank);

// What the job's framework calls each setting, ready for a value or a verb.
struct SettingNames {
  const char* workers;
  const char* persistent_workers;
  const char* save_less;
  const char* evaluate_less;
  const char* accumulate;
};
const SettingNames& setting_names(const Loop& loop);

}  // namespace stallwatch
