// The folder that holds the user's runs, one folder each.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

struct RunLocation {
  std::string name;
  std::vector<std::filesystem::path> summaries;  // one for each host and attempt, the earliest first; never empty

  [[nodiscard]] std::filesystem::path folder() const {
    return std::filesystem::absolute(summaries.front()).parent_path();
  }
};

std::filesystem::path runs_home();

// Throws bad_input unless `name` is a plain file name.
void check_run_name(const std::string& name);

// Makes a private folder called `name`, or `name-2` and so on if that is taken.
std::filesystem::path create_run_folder(const std::filesystem::path& home, const std::string& name);

// The last of `name-2` and so on.
std::optional<RunLocation> last_namesake(const std::filesystem::path& home, const std::string& name);

// Makes this host's summary file, empty, under a name that no other recorder there has.
std::filesystem::path claim_summary(const std::filesystem::path& folder, const std::string& host);

std::optional<RunLocation> run_in(const std::filesystem::path& folder);

// As it was asked for here, if it ran elsewhere.
RunStart start_of(const RunLocation& run);

// When it was started or imported, in Unix time; 0 if that is not known.
std::int64_t date_of(const RunLocation& run);

// Oldest first.
std::vector<RunLocation> list_runs(const std::filesystem::path& home);

// By name, path or unique prefix; the latest if `wanted` is empty. Throws bad_input.
RunLocation find_run(const std::filesystem::path& home, const std::string& wanted);

}  // namespace stallwatch
