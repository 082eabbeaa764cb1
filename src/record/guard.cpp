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
  // On a remote machine, `keep` may arrive before the run has a folder.
  const char* elsewhere = std::getenv("STALLWATCH_KEEP_FILE");
  return access(elsewhere != nullptr ? elsewhere : (run_folder / kKeepFile).c_str(), F_OK) == 0;
}

Guard::Guard(const GuardOptions& options, Journal& journal, JobTree& tree, std::optional<std::int64_t> total_steps)
    : cap_(options.cap),
      journal_(journal),
      tree_(tree),
      folder_(journal.path().parent_path()),
      counts_bytes_(options.has_hang_rule()) {
  for (const Rule& rule : options.rules) watchdogs_.emplace_back(rule, total_steps);
  if (!watchdogs_.empty()) journal.summarizer.progress.emplace(journal.names);
}

// Ranks that save at different steps deadlock. The file therefore names a step far enough ahead for every rank to read
// it in time, and the first host to create it wins.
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

std::vector<Alarm> Guard::check_rules(const Totals& interval, const ProgressMeter& progress) {
  Observation now{.interval = interval,
                  .progress = progress,
                  .inspect = [&](Nanos since) { return inspector_.inspect(progress, interval.end_ns, since); },
                  .do_other_hosts_wait = [&] { return other_hosts_.do_all_wait(); }};
  if (counts_bytes_ && !now.has_progress()) now.moved_bytes = traffic_.count(tree_.pids());
  other_hosts_.count_ranks(interval);
  std::vector<Alarm> alarms;
  for (Watchdog& watchdog : watchdogs_) {
    std::ranges::move(tree_.has_nested_run() ? watchdog.check_with_nested_run(now) : watchdog.check(now),
                      std::back_inserter(alarms));
  }
  other_hosts_.set_waiting(std::ranges::any_of(watchdogs_, &Watchdog::waits_for_other_hosts));
  return alarms;
}

std::vector<Alarm> Guard::check(const Totals& interval) {
  std::vector<Alarm> alarms;
  if (auto& progress = journal_.summarizer.progress) {
    alarms = check_rules(interval, *progress);
    progress->forget_ended_processes();
  }
  if (cap_ && interval.end_ns >= cap_->checkpoint_at() && is_kept(folder_)) cap_.reset();
  if (!cap_) return alarms;
  // Ask repeatedly, since training may not have begun yet.
  if (interval.end_ns >= cap_->checkpoint_at()) ask_for_checkpoint(interval);
  if (interval.end_ns >= cap_->checkpoint_at() && !std::exchange(has_asked_, true)) {
    alarms.push_back(
        {.kind = Alarm::Kind::checkpoint,
         .text = std::format("{} will stop the job in {}; `stallwatch keep` removes the limit", cap_->words,
                             format_duration(seconds(std::max<Nanos>(cap_->at - interval.end_ns, 0))))});
  }
  if (interval.end_ns >= cap_->at)
    alarms.push_back({.kind = Alarm::Kind::stop, .text = std::exchange(cap_, {})->reason()});
  return alarms;
}

}  // namespace stallwatch
