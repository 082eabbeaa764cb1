// The last known state of a remote run's machine. The members' names are keys in the stored state.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stallwatch {

struct Machine {
  std::string target;  // The target's name in stallwatch.toml.
  std::string kind;    // This is ssh, slurm or runpod.
  std::string state;   // docs/remote.md lists the states.
  std::string id;      // The id of the pod or the Slurm job.
  std::string description;
  std::string detail;   // Says why the machine is in that state.
  std::string trouble;  // The error that is currently being retried.
  // Says why a result could not be fetched. The fetch is retried at the job's end, and on request.
  std::string fetch_error;
  std::string results_folder;
  std::optional<double> usd_per_hour;
  std::optional<double> stopped_usd_per_month;
  // These three are in Unix seconds.
  std::optional<std::int64_t> began_at;
  std::optional<std::int64_t> ended_at;
  std::optional<std::int64_t> deadline;
  std::int64_t earlier_uptime_s = 0;  // The uptime before the machine was last started.
  bool is_end_known = true;           // This is false if the machine was already gone when it was next polled.
  bool has_job_started = false;
  bool is_job_over = false;
  bool has_results = false;     // All results have been fetched.
  bool has_lost_files = false;  // Some results are known to be lost with the pod or its container.
  bool is_settled = false;      // The state is final, and nothing is left to follow.
  std::optional<std::int64_t> job_status;
  std::string stop_reason;  // This is set if the job did not end by itself.

  // These two are computed when the state is read.
  std::optional<double> uptime_s;
  bool is_followed = false;

  [[nodiscard]] bool is_rented() const { return kind == "runpod"; }
  [[nodiscard]] bool is_billing() const { return !is_settled || state == "stopped"; }
  // Returns whether the job is over but the machine still runs, because it is kept or holds unfetched results.
  [[nodiscard]] bool waits_for_user() const {
    return is_job_over && (state == "kept" || (state == "ready" && !fetch_error.empty()));
  }
  [[nodiscard]] std::optional<double> spent_usd() const {
    return usd_per_hour && uptime_s ? std::optional(*usd_per_hour * *uptime_s / 3600) : std::nullopt;
  }
  bool operator==(const Machine&) const = default;
};

}  // namespace stallwatch
