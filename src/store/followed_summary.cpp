#include "store/followed_summary.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "store/index.hpp"
#include "store/layout.hpp"
#include "store/summary_blocks.hpp"
#include "store/trace_file.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kParts = 100;

// A roll-up follows its parts, so reading backwards finds it first.
void add_intervals(Run& run, const std::vector<Block>& blocks) {
  std::vector<Totals> latest_first;
  for (const Block& block : blocks | std::views::reverse | std::views::filter(is_an_interval)) {
    const auto [kind, level, begin, end] = block.label;
    const bool is_new = begin >= run.recorded_ns && (latest_first.empty() || end <= latest_first.back().begin_ns);
    const bool is_old_enough =
        !latest_first.empty() && end - begin <= (latest_first.front().end_ns - end) / 2 && end - begin <= end / kParts;
    if (!is_new || (level > 0 && !is_old_enough)) continue;
    if (auto interval = read_interval(block)) latest_first.push_back(std::move(*interval));
  }
  std::ranges::move(latest_first | std::views::reverse, std::back_inserter(run.intervals));
  if (!latest_first.empty()) run.recorded_ns = run.intervals.back().end_ns;
}

void fold(Run& run) {
  constexpr std::size_t kMostIntervals = 200;
  constexpr std::ptrdiff_t kLatestIntervals = 40;
  constexpr std::size_t kMostNotes = 2000;
  for (Nanos longest = run.recorded_ns / kParts; run.intervals.size() > kMostIntervals; longest = (2 * longest) + 1) {
    merge_neighbours(run.intervals, longest, kLatestIntervals);
  }
  if (run.notes.size() <= kMostNotes) return;
  constexpr int kFirstErrors = 100;
  int errors = 0;
  const auto latest = run.notes.end() - kLatestIntervals;
  run.notes.erase(std::remove_if(run.notes.begin(), latest,
                                 [&](const Note& note) {
                                   return note.kind < NoteKind::error ||
                                          (note.kind == NoteKind::error && ++errors > kFirstErrors);
                                 }),
                  latest);
}

}  // namespace

bool FollowedSummary::poll() {
  struct stat named{};
  struct stat held{};
  const bool is_there = stat(path_.c_str(), &named) == 0;
  const bool is_replaced = !file_ || fstat(file_.get(), &held) != 0 ||
                           (is_there && (named.st_ino != held.st_ino || std::cmp_less(named.st_size, size_)));
  if (is_replaced) {
    Descriptor file = open_to_read(path_);
    if (!file) throw system_failure("cannot read " + path_.string());
    file_ = std::move(file);
    state_ = read_index(path_, file_).value_or(State{});
    indexed_ = state_.points.offset;
    ++generation_;
  }
  // Check this first: a file that was not live then is complete now.
  const bool is_held = is_live(file_);
  const std::size_t before = size_;
  size_ = fstat(file_.get(), &held) == 0 ? static_cast<std::size_t>(held.st_size) : size_;
  // The summary grows after each profile, so the folder need not be listed while it does not.
  if (auto traces = size_ != before || is_replaced ? traces_of(path_) : traces_; traces != traces_ || is_replaced) {
    traces_ = std::move(traces);
    state_.run.profile = read_profile(path_);
  }
  // The run still counts as live while its ending may be in the unread part.
  const bool lives = !state_.run.ending && (is_held || !has_all_figures());
  return std::exchange(state_.run.live, lives) != lives || is_replaced;
}

bool FollowedSummary::read_figures() {
  if (has_all_figures()) return false;
  Run& run = state_.run;
  state_.figures.read(file_, size_, [&](const Scan& scan) {
    check_version(path_, scan);
    run.damaged_blocks += std::ssize(scan.damage);
    for (const Block& block : scan.blocks) add_facts(run, block);
    add_intervals(run, scan.blocks);
    fold(run);
  });
  if (has_all_figures()) poll();
  return true;
}

bool FollowedSummary::read_points() {
  constexpr std::size_t kWorthIndexing = 4 << 20;
  if (state_.points.has_seen(size_)) return false;
  state_.points.read(file_, size_, [&](const Scan& scan) {
    auto curve = state_.curves.end();
    for (const Block& block : scan.blocks) {
      for (const MetricPoint& point : points_in(block)) {
        const auto key = std::tie(point.name, point.rank);
        if (curve == state_.curves.end() || curve->first != key) curve = state_.curves.try_emplace(key).first;
        curve->second.add(point.step, point.value);
      }
    }
  });
  if (state_.points.has_seen(size_) && state_.points.offset == state_.figures.offset &&
      size_ > indexed_ + kWorthIndexing) {
    write_index(path_, file_, state_);
    indexed_ = size_;
  }
  return true;
}

bool FollowedSummary::read_zoomed(Tail& tail, const MetricKey& metric, StepRange steps, Curve& curve) const {
  if (tail.has_seen(size_)) return false;
  tail.read(file_, size_, [&](const Scan& scan) {
    for (const Block& block : scan.blocks) {
      for (const MetricPoint& point : points_in(block)) {
        if (point.step >= steps.first && point.step <= steps.last && std::tie(point.name, point.rank) == metric)
          curve.add(point.step, point.value);
      }
    }
  });
  return true;
}

}  // namespace stallwatch
