#include "record/guard.hpp"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <utility>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "store/layout.hpp"

namespace stallwatch {

bool is_kept(const std::filesystem::path& run_folder) {
  // On another machine `keep` may come before the run has a folder.
  const char* elsewhere = std::getenv("STALLWATCH_KEEP_FILE");
  return access(elsewhere != nullptr ? elsewhere : (run_folder / kKeepFile).c_str(), F_OK) == 0;
}

Guard::Guard(const Orders& orders, std::filesystem::path run_folder, std::optional<std::int64_t> total_steps)
    : cap_(orders.cap),
      folder_(std::move(run_folder)),
      counts_bytes_(std::ranges::contains(orders.rules, Rule::Kind::hang, &Rule::kind)) {
  for (const Rule& rule : orders.rules) vigils_.emplace_back(rule, total_steps);
}

// Ranks that save at different steps wait for each other for ever. So the file names a step far enough ahead for all to
// read it in time, and of the hosts that share the folder the first has its way.
void Guard::ask_for_checkpoint(const Totals& interval) const {
  constexpr double kSecondsAhead = 2;
  if (interval.ranks.empty() || access((folder_ / kCheckpointFile).c_str(), F_OK) == 0) return;
  const RankTotals& rank = interval.ranks.front();
  const std::int64_t ranks = rank.ranks.value_or(1);
  if (rank.position == 0 || (ranks > std::ssize(interval.ranks) && summaries_in(folder_).size() == 1)) return;
  const auto ahead = static_cast<std::int64_t>(kSecondsAhead * kSecond * ratio(rank.steps, interval.covered_ns)) + 2;
  const auto draft = folder_ / std::format(".{}-{}", kCheckpointFile, getpid());
  std::ofstream(draft) << (ranks > 1 ? rank.position + ahead : 0);
  std::error_code is_second;
  std::filesystem::create_hard_link(draft, folder_ / kCheckpointFile, is_second);
  std::filesystem::remove(draft, is_second);
}

std::vector<Alarm> Guard::see(const Totals& interval, const std::vector<int>& pids, bool has_inner_run) {
  std::vector<Alarm> alarms;
  const std::int64_t moved_bytes = counts_bytes_ && !has_progress(interval) ? traffic_.count(pids) : 0;
  for (Vigil& vigil : vigils_) {
    std::ranges::move(has_inner_run ? vigil.see_beside_inner_run(interval) : vigil.see(interval, moved_bytes),
                      std::back_inserter(alarms));
  }
  if (cap_ && interval.end_ns >= cap_->checkpoint_at() && is_kept(folder_)) cap_.reset();
  if (!cap_) return alarms;
  // Again and again, since training may not have begun.
  if (interval.end_ns >= cap_->checkpoint_at()) ask_for_checkpoint(interval);
  if (interval.end_ns >= cap_->checkpoint_at() && !std::exchange(has_asked_, true)) {
    alarms.push_back({.kind = Alarm::Kind::checkpoint,
                      .text = std::format("{} ends the job in {}; `stallwatch keep` lifts it", cap_->words,
                                          format_duration(seconds(std::max<Nanos>(cap_->at - interval.end_ns, 0))))});
  }
  if (interval.end_ns >= cap_->at)
    alarms.push_back({.kind = Alarm::Kind::stop, .text = std::exchange(cap_, {})->reason()});
  return alarms;
}

}  // namespace stallwatch
