// Drives the job over one connection. After a disconnect, a new Follower recovers its position from the files.
#pragma once

#include "targets/connection.hpp"
#include "targets/results.hpp"

namespace stallwatch::targets {

// Every method may throw Error.
class RemoteJob {
 public:
  enum class Next : std::uint8_t { start, proceed, wait, leave };

  explicit RemoteJob(RemoteState& remote) : remote_(remote), connection_(remote), results_(remote) {}

  // Starts the job. `limit` describes what sets a pod's deadline.
  void start(const Submission& submission, const std::string& limit);
  // Polls the job once, mirrors what is new, and returns what the supervisor should do next.
  Next follow();
  // Fetches from a finished run whose machine still exists, and records the outcome in the state.
  void fetch_again(Results::Scope scope);

 private:
  void mark(const char* name, const std::string& text = "");
  void forward_requests();
  void update_state(const Json& job);
  void list(bool is_over);
  bool copy_record();
  bool download();
  Next conclude();
  Next save_for_stop();

  RemoteState& remote_;
  Connection connection_;
  Results results_;
  std::string record_failure_;
  std::string save_failure_;
  std::int64_t list_at_ = 0;
  bool has_passed_stop_ = false;
  bool has_passed_keep_ = false;
  bool has_listed_last_ = false;
  bool is_fetching_all_ = false;
};

}  // namespace stallwatch::targets
