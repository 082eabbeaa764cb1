// Drives the job over one connection. After a disconnect, a new Follower recovers its position from the files.
#pragma once

#include "targets/link.hpp"
#include "targets/results.hpp"

namespace stallwatch::targets {

// Every method may throw Error.
class Follower {
 public:
  enum class Next : std::uint8_t { start, go_on, rest, leave };

  explicit Follower(Books& books) : books_(books), link_(books), results_(books) {}

  // Starts the job. `limit` describes what sets a pod's deadline.
  void start(const Order& order, const std::string& limit);
  // Polls the job once, mirrors what is new, and returns what the supervisor should do next.
  Next follow();
  // Fetches from a finished run whose machine still exists, and records the outcome in the state.
  void fetch_again(Results::Scope scope);

 private:
  void mark(const char* name, const std::string& text = "");
  void pass_wishes_on();
  void learn(const Json& job);
  void list(bool is_over);
  bool copy_record();
  bool bring_home();
  Next conclude();
  Next save_for_stop();

  Books& books_;
  Link link_;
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
