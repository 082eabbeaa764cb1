// Reads the job and the targets from stallwatch.toml.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Job {
  std::filesystem::path folder;
  std::vector<std::string> options;  // These are options of `stallwatch run`.
  std::vector<std::string> command;
};

// docs/remote.md describes each setting.
struct Target {
  std::string name;
  std::filesystem::path project;  // The folder that holds stallwatch.toml.
  std::string kind;
  std::string host;
  std::vector<std::string> ssh{"ssh"};
  std::string folder;
  std::vector<std::string> setup;
  std::vector<std::string> send{"."};
  std::vector<std::string> results;  // If this is empty, everything that the job writes is fetched.
  std::string results_folder = "stallwatch-results";
  std::optional<double> price;
  std::int64_t timeout_s = 30;
  std::vector<std::string> sbatch;
  std::vector<std::string> gpu;
  std::string image;
  std::string cloud = "secure";
  std::optional<double> max_price;
  std::int64_t disk_gb = 50;
  std::int64_t volume_gb = 50;
  std::string network_volume;  // The volume's id. If it is set, `volume_gb` is 0.
  std::string min_cuda;        // If this is empty, the version is taken from the image's name.
  std::int64_t start_within_s = 1800;
  std::int64_t grace_s = 900;
  std::optional<std::int64_t> lifetime_s;
  std::map<std::string, std::vector<std::string>> defaults;  // Defaults for the options of `run`.
};

// These read the stallwatch.toml in `folder` or its nearest parent that has one. All throw bad_input.
Job find_job(const std::filesystem::path& folder);
std::vector<std::string> list_targets(const std::filesystem::path& folder);
Target find_target(const std::filesystem::path& folder, const std::string& name);

}  // namespace stallwatch
