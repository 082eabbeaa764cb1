#include "record/other_hosts.hpp"

#include <algorithm>
#include <fstream>
#include <utility>

#include "base/text.hpp"
#include "store/layout.hpp"
#include "system/files.hpp"

namespace stallwatch {

OtherHosts::OtherHosts(const std::filesystem::path& summary) : marker_(stalled_path(summary)) { set_waiting(false); }

void OtherHosts::count_ranks(const Totals& interval) {
  ranks_here_ = std::max(ranks_here_, std::ssize(interval.ranks));
  for (const RankTotals& rank : interval.ranks) ranks_ = std::max(ranks_, rank.ranks.value_or(1));
}

void OtherHosts::set_waiting(bool do_all_here_wait) {
  const bool is_wanted = do_all_here_wait && ranks_ > ranks_here_;
  if (std::exchange(has_marker_, is_wanted) == is_wanted) return;
  std::error_code is_gone;
  std::filesystem::remove(marker_, is_gone);
  if (is_wanted) std::ofstream(marker_) << ranks_here_;
}

bool OtherHosts::do_all_wait() const {
  if (ranks_ <= ranks_here_) return true;
  std::int64_t waiting = ranks_here_;
  for (const std::filesystem::path& summary : summaries_in(marker_.parent_path())) {
    if (const auto marker = stalled_path(summary); marker != marker_)
      waiting += parse_integer(read_file(marker).value_or("")).value_or(0);
  }
  return waiting >= ranks_;
}

}  // namespace stallwatch
