// Lets the hosts of a job agree that it hangs. A rank that waits in a collective is stuck only if all the others wait
// too. So a host whose ranks have all waited for the rule's timeout keeps a file beside its summary, holding their
// count.
#pragma once

#include <filesystem>

#include "timeline/totals.hpp"

namespace stallwatch {

class OtherHosts {
 public:
  explicit OtherHosts(const std::filesystem::path& summary);
  OtherHosts(const OtherHosts&) = delete;
  OtherHosts& operator=(const OtherHosts&) = delete;
  ~OtherHosts() { set_waiting(false); }

  void count_ranks(const Totals& interval);
  void set_waiting(bool do_all_here_wait);
  // Returns whether every rank is waiting. It is also true for a job that has no ranks on other hosts.
  [[nodiscard]] bool do_all_wait() const;

 private:
  std::filesystem::path marker_;
  std::int64_t ranks_here_ = 0;  // The most ranks seen at one time.
  std::int64_t ranks_ = 0;
  bool has_marker_ = true;  // An earlier attempt may have left a marker.
};

}  // namespace stallwatch
