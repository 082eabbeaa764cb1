// The local file that holds the state of a remote run's machine. Only the run's supervisor writes it.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "timeline/run.hpp"

namespace stallwatch {

std::int64_t unix_now();

// Returns nothing for a local run.
std::optional<Machine> read_machine(const std::filesystem::path& folder);
// Returns the job specification stored with the state, from which a new supervisor can resume.
nlohmann::json read_remote_spec(const std::filesystem::path& folder);

// Replaces the file atomically and syncs it to disk. Throws Error.
void write_machine(const std::filesystem::path& folder, const Machine& machine, const nlohmann::json& spec);

// Adds the machine's state to a mirrored run, whose files cannot show whether the job is running or why it has no
// ending.
void attach_machine(Run& run, std::optional<Machine> machine);

}  // namespace stallwatch
