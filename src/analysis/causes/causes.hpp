// One rule for each cause. To add one: a file here, its declaration below, and a line in verdict.cpp.
#pragma once

#include <optional>
#include <string>

#include "analysis/limit.hpp"

namespace stallwatch {

struct Diagnosis {
  std::string cause;
  std::string target;
  std::string summary;
  std::string evidence;
  std::string remedy;
  double lost_share = 0;  // of the steady stretch, at most
  bool blames_other_programs = false;
};

// For a stage that mostly waits for a device.
Finding wait_for_device(const StageReport& stage);

// Each is empty when its cause is not why the limiting stage is slow.
std::optional<Diagnosis> diagnose_paced_source(const Limit& limit);
std::optional<Diagnosis> diagnose_small_buffer(const Limit& limit);
std::optional<Diagnosis> diagnose_cpu_quota(const Limit& limit);
std::optional<Diagnosis> diagnose_gil(const Limit& limit);
std::optional<Diagnosis> diagnose_cores(const Limit& limit);
std::optional<Diagnosis> diagnose_lock(const Limit& limit);
std::optional<Diagnosis> diagnose_device(const Limit& limit);
std::optional<Diagnosis> diagnose_stage_cpu(const Limit& limit);
std::optional<Diagnosis> diagnose_stage_wait(const Limit& limit);

}  // namespace stallwatch
