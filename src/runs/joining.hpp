// How the recorders of one job on several hosts find the same folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

struct Joining {
  std::string id;
  bool is_given = false;  // by the user. One that was found comes again with the next job, so it joins only a live run.
  bool is_alone = false;  // the id is only for a requeued job to find its run by
  std::int64_t hosts = 1;
  std::int64_t attempt = 0;
};

// What Slurm's or torchrun's variables, or a launcher's options for several nodes, say that the job is.
std::optional<Joining> find_joining(const std::vector<std::string>& command,
                                    const std::vector<std::string>& environment);

// The folder of the run with that id, which is made, and called `name`, if this host is the first. Throws Error.
std::filesystem::path join_run_folder(const std::filesystem::path& home, const std::string& name,
                                      const Joining& joining);

// Where the run with an id that was given is, once a host has made it.
std::filesystem::path joined_folder(const std::filesystem::path& home, const std::string& id);

// How long the attempts before this one ran.
Nanos time_before(const std::filesystem::path& folder, std::int64_t attempt);

}  // namespace stallwatch
