// Submits a job to Slurm.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "targets/agent/remote_layout.hpp"

namespace stallwatch::targets {

// Throws bad_input for any option that would not leave exactly one job to follow.
void check_sbatch_options(const std::vector<std::string>& options);

// Saves sbatch's reply, "ID" or "ID;CLUSTER", in `slurm-job`. If sbatch refuses, the job ends with that error as its
// output.
void submit_to_slurm(const RemoteLayout& layout, const nlohmann::json& request);

}  // namespace stallwatch::targets
