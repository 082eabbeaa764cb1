// All that a steward knows of its run. It is saved before each step that cannot be taken back, so that another can go
// on.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runs/settings.hpp"
#include "timeline/machine.hpp"

namespace stallwatch::targets {

struct Intent {
  [[nodiscard]] bool has_volume() const { return volume_gb > 0 || !network_volume.empty(); }

  std::string token;    // unique; it names the folder there, and the pods
  std::string project;  // the folder here
  std::string folder;   // there; in full once the agent has told it
  std::vector<std::string> ssh;
  std::vector<std::string> address;  // more of ssh's arguments, up to the host; empty for this machine
  std::vector<std::string> results;
  std::int64_t timeout_s = 0;
  bool may_have_launched = false;
  bool is_kept = false;
  // Of a pod.
  std::string api;
  std::int64_t key_mark = 0;
  std::string asked_pod;  // the name in a request that has had no clear answer
  std::int64_t asked_at = 0;
  std::int64_t requests = 0;
  bool had_unclear_answer = false;
  std::int64_t volume_gb = 0;
  std::string network_volume;
  std::int64_t start_by = 0;
  std::int64_t job_ends_by = 0;
  std::int64_t grace_s = 0;
  std::int64_t seen_at = 0;
};

struct Books {
  // These two throw.
  static Books load(const std::filesystem::path& folder);
  void save() const;
  // For a step that a full disk must not hold up. Returns whether they were saved.
  bool try_to_save() const;

  [[nodiscard]] bool is_asked(const char* file) const;

  std::filesystem::path folder;
  Machine machine;
  Intent intent;
};

struct Offer {
  std::string gpu;
  double usd_per_hour = 0;  // of all its GPUs
};

// What it takes to start the job. It may hold secrets, so it is never saved: a later steward starts nothing.
struct Order {
  Target target;
  std::vector<std::string> options;  // of `run`
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::vector<std::string> files;  // in the project
  std::filesystem::path start_in;  // likewise
  std::filesystem::path package;
  std::optional<std::int64_t> gpus;
  std::optional<double> max_cost;
  std::optional<std::int64_t> max_time_s;
  bool is_kept = false;
  std::vector<Offer> offers;
  std::string data_center;  // of the network volume
};

}  // namespace stallwatch::targets
