// Submits a job to Slurm.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "targets/agent/site.hpp"

namespace stallwatch::targets {

// Throws bad_input for an option after which there would not be exactly one job to follow.
void check_sbatch_options(const std::vector<std::string>& options);

// Saves sbatch's answer, "ID" or "ID;CLUSTER", as `slurm-job`. A refusal ends the job, with Slurm's words as its
// output.
void submit_to_slurm(const Site& site, const nlohmann::json& request);

}  // namespace stallwatch::targets
