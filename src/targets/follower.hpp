// A steward's dealings with the job over one link. After a break a new one finds its own way from the files.
#pragma once

#include "targets/link.hpp"
#include "targets/results.hpp"

namespace stallwatch::targets {

// Each step throws Error.
class Follower {
 public:
  enum class Next : std::uint8_t { start, go_on, rest, leave };

  explicit Follower(Books& books) : books_(books), link_(books), results_(books) {}

  // `limit` is what sets a pod's deadline, in words.
  void start(const Order& order, const std::string& limit);
  Next follow();
  // For a run that is over, and whose machine is still there. It notes the outcome in the books.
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
