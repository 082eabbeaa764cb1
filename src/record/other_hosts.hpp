// A rank that waits in a collective is stuck only if all the others wait too. So a host whose ranks have all waited for
// the hang rule's time keeps a file beside its summary, which holds their count.
#pragma once

#include <filesystem>

#include "timeline/totals.hpp"

namespace stallwatch {

class OtherHosts {
 public:
  explicit OtherHosts(const std::filesystem::path& summary);
  OtherHosts(const OtherHosts&) = delete;
  OtherHosts& operator=(const OtherHosts&) = delete;
  ~OtherHosts() { tell(false); }

  void count_ranks(const Totals& interval);
  void tell(bool do_all_here_wait);
  // True also for a job that has no ranks elsewhere.
  [[nodiscard]] bool do_all_wait() const;

 private:
  std::filesystem::path marker_;
  std::int64_t ranks_here_ = 0;  // the most at one time
  std::int64_t ranks_ = 0;
  bool has_marker_ = true;  // an earlier attempt may have left one
};

}  // namespace stallwatch
