// A supervisor's persistent state. It is saved before each irreversible step, so that a new supervisor can resume.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runs/settings.hpp"
#include "timeline/machine.hpp"

namespace stallwatch::targets {

// How to reach the job and what was requested for it. The members' names are keys in the stored state.
struct RemoteSpec {
  [[nodiscard]] bool has_volume() const { return volume_gb > 0 || !network_volume.empty(); }

  std::string token;    // A unique name for the remote folder and the pods.
  std::string project;  // The local project folder.
  std::string folder;   // The remote folder, which is absolute once the agent has reported it.
  std::vector<std::string> ssh;
  // Further ssh arguments, ending with the host. This is empty for the local machine.
  std::vector<std::string> address;
  std::vector<std::string> results;
  std::int64_t timeout_s = 0;
  bool may_have_launched = false;
  bool is_kept = false;
  // The remaining members apply only to a pod.
  std::string api;
  std::int64_t key_mark = 0;
  std::string asked_pod;  // The pod's name in a create request whose outcome is unknown.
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

struct RemoteState {
  // load and save throw Error.
  static RemoteState load(const std::filesystem::path& folder);
  void save() const;
  // Saves for a step that a full disk must not block, and returns whether that worked.
  bool try_to_save() const;

  // Returns whether a command has left that request file in the run's folder.
  [[nodiscard]] bool is_requested(const char* file) const;

  std::filesystem::path folder;
  Machine machine;
  RemoteSpec spec;
};

struct Offer {
  std::string gpu;
  double usd_per_hour = 0;  // This covers all of its GPUs.
};

// Everything needed to start the job. It may hold secrets and is never saved, so a later supervisor cannot start a job.
struct Submission {
  Target target;
  std::vector<std::string> options;  // These are options of `stallwatch run`.
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::vector<std::string> files;  // These paths are relative to the project.
  std::filesystem::path start_in;  // This is relative to the project.
  std::filesystem::path package;
  std::optional<std::int64_t> gpus;
  std::optional<double> max_cost;
  std::optional<std::int64_t> max_time_s;
  bool is_kept = false;
  std::vector<Offer> offers;
  std::string data_center;  // The network volume's data center.
};

}  // namespace stallwatch::targets
