// Creates, lists and finds runs in the runs folder, which holds one subfolder for each run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

struct RunLocation {
  std::string name;
  // One file for each host and attempt, earliest first. It is never empty.
  std::vector<std::filesystem::path> summaries;

  [[nodiscard]] std::filesystem::path folder() const {
    return std::filesystem::absolute(summaries.front()).parent_path();
  }
};

// Returns the runs folder, which may not exist yet. Throws Error if the environment names none.
std::filesystem::path runs_home();

// Throws bad_input unless `name` is a plain file name.
void check_run_name(const std::string& name);

// Creates a private folder named `name`, or `name-2` and so on if that is taken.
std::filesystem::path create_run_folder(const std::filesystem::path& home, const std::string& name);

// Returns the last of the runs `name-2`, `name-3` and so on, if there is one.
std::optional<RunLocation> last_run_with_name(const std::filesystem::path& home, const std::string& name);

// Creates this host's empty summary file, under a name that no other recorder in the folder uses.
std::filesystem::path claim_summary(const std::filesystem::path& folder, const std::string& host);

// Returns the run stored in `folder`, if it holds one.
std::optional<RunLocation> run_in(const std::filesystem::path& folder);

// Returns how the run was started. For a remote run, that is the request made on this machine.
RunStart start_of(const RunLocation& run);

// Returns when the run was started or imported, in Unix nanoseconds, or 0 if that is unknown.
std::int64_t date_of(const RunLocation& run);

// Returns all runs, oldest first.
std::vector<RunLocation> list_runs(const std::filesystem::path& home);

// Finds a run by name, path or unique prefix, or the latest run if `wanted` is empty. Throws bad_input.
RunLocation find_run(const std::filesystem::path& home, const std::string& wanted);

}  // namespace stallwatch
