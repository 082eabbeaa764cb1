// Lets the recorders of one job on several hosts find the same run folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

struct Joining {
  std::string id;
  // Whether the user gave the id. A detected id can recur with the next job, so it joins only a live run.
  bool is_given = false;
  bool is_alone = false;  // Whether the job has one host, and the id only lets a requeued job find its earlier run.
  std::int64_t hosts = 1;
  std::int64_t attempt = 0;
};

// Identifies the job from Slurm's or torchrun's variables, or from a launcher's multi-node options.
std::optional<Joining> find_joining(const std::vector<std::string>& command,
                                    const std::vector<std::string>& environment);

// Returns the folder of the run with that id. The first host creates it under `name`. Throws Error.
std::filesystem::path join_run_folder(const std::filesystem::path& home, const std::string& name,
                                      const Joining& joining);

// Returns the path that leads to the run with a user-given id, once a host has created it.
std::filesystem::path joined_folder(const std::filesystem::path& home, const std::string& id);

// Returns the total run time of the attempts before `attempt`.
Nanos time_before(const std::filesystem::path& folder, std::int64_t attempt);

}  // namespace stallwatch
