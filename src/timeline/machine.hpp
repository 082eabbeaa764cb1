// The machine of a run that was sent elsewhere, as it was last known.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stallwatch {

struct Machine {
  std::string target;  // its name in the settings
  std::string kind;    // ssh, slurm or runpod
  std::string state;   // docs/remote.md lists them
  std::string id;      // of the pod, or of Slurm's job
  std::string description;
  std::string detail;       // why it is in that state
  std::string trouble;      // what keeps failing, and is tried again
  std::string fetch_error;  // why a result has not come; it is tried again at the job's end, and on request
  std::string results_folder;
  std::optional<double> usd_per_hour;
  std::optional<double> stopped_usd_per_month;
  // In Unix seconds.
  std::optional<std::int64_t> began_at;
  std::optional<std::int64_t> ended_at;
  std::optional<std::int64_t> deadline;
  std::int64_t earlier_uptime_s = 0;  // before it was last started
  bool is_end_known = true;           // else it was gone when it was next looked for
  bool has_job_started = false;
  bool is_job_over = false;
  bool has_results = false;     // all of them are home
  bool has_lost_files = false;  // some are known to have gone with the pod or its container
  bool is_settled = false;      // nothing is left to follow
  std::optional<std::int64_t> job_status;
  std::string stop_reason;  // if the job did not end by itself

  // Worked out when it is read.
  std::optional<double> uptime_s;
  bool is_followed = false;

  [[nodiscard]] bool is_rented() const { return kind == "runpod"; }
  [[nodiscard]] bool is_billing() const { return !is_settled || state == "stopped"; }
  // Its job is over, and it is left running: it is kept, or holds results that could not be fetched.
  [[nodiscard]] bool waits_for_user() const {
    return is_job_over && (state == "kept" || (state == "ready" && !fetch_error.empty()));
  }
  [[nodiscard]] std::optional<double> spent_usd() const {
    return usd_per_hour && uptime_s ? std::optional(*usd_per_hour * *uptime_s / 3600) : std::nullopt;
  }
  bool operator==(const Machine&) const = default;
};

}  // namespace stallwatch
