// What a run that was sent elsewhere keeps here about its machine. Only its steward writes it.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "timeline/run.hpp"

namespace stallwatch {

std::int64_t unix_now();

// Empty for a run of this machine.
std::optional<Machine> read_machine(const std::filesystem::path& folder);
// What the steward wrote beside it, to go on from.
nlohmann::json read_intent(const std::filesystem::path& folder);

// Whole or not at all, and on the disk when it returns. Throws Error.
void write_machine(const std::filesystem::path& folder, const Machine& machine, const nlohmann::json& intent);

// A copy cannot tell by itself whether the job runs, or why it has no ending.
void attach_machine(Run& run, std::optional<Machine> machine);

}  // namespace stallwatch
