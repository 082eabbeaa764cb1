#include "replay/extract/patterns.hpp"

#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "base/median.hpp"
#include "replay/extract/polling.hpp"

namespace stallwatch::replay {
namespace {

constexpr std::size_t kFewestItems = 40;

// Returns how much the time for `items` items varies.
double spread(const std::vector<Operation*>& ends, std::size_t items) {
  std::vector<double> times;
  for (std::size_t at = items; at < ends.size(); ++at) times.push_back(seconds(ends[at]->end - ends[at - items]->end));
  const double usual = median_of(times);
  for (double& time : times) time = std::abs(time - usual);
  return median_of(times);
}

// Returns the rank correlation of each period with the next. It is near -0.5 if a late item shortens the next period,
// and otherwise near 0.
double correlation_of_periods(const std::vector<Operation*>& ends) {
  std::vector<Nanos> periods;
  for (const auto [last, end] : ends | std::views::pairwise) periods.push_back(end->end - last->end);
  std::vector<Nanos> sorted = periods;
  std::ranges::sort(sorted);
  double products = 0;
  double squares = 0;
  double before = 0;
  for (const Nanos period : periods) {
    const auto alike = std::ranges::equal_range(sorted, period);
    const auto rank = static_cast<double>((alike.begin() - sorted.begin()) - (sorted.end() - alike.end()));
    products += rank * std::exchange(before, rank);
    squares += rank * rank;
  }
  return squares > 0 ? products / squares : 0;
}

// After a fixed sleep, each item's delay adds to those before. After a tick it does not.
bool follows_a_clock(const std::vector<Operation*>& ends) {
  // By the spreads alone, one short run of fixed sleeps in thirty would pass.
  if (ends.size() < kFewestItems || correlation_of_periods(ends) > -0.25) return false;
  const double one = spread(ends, 1);
  return std::ranges::all_of(std::array<std::size_t, 4>{2, 9, 12, 16}, [&](std::size_t items) {
    const double several = spread(ends, items);
    return several > 0.4 * one && several < 1.7 * one;
  });
}

// A rate limiter sleeps for what the work has left of each period, so the period varies less than the work.
bool is_rate_limited(const std::vector<Operation*>& ends) {
  std::vector<double> work;
  for (const auto [last, end] : ends | std::views::pairwise) {
    work.push_back(0);
    for (const Operation* operation = last + 1; operation <= end; ++operation)
      work.back() += operation->op.gil_s + (operation->op.cpu_s / operation->op.width);
  }
  const double usual = median_of(work);
  for (double& time : work) time = std::abs(time - usual);
  return ends.size() >= kFewestItems && median_of(work) > std::max(3 * spread(ends, 1), 50e-6);
}

void turn_into_wait(Operation& barrier) {
  barrier.op.kind = OpKind::work;
  barrier.op.wait_s = barrier.length_s();
}

using LockKey = std::pair<std::int32_t, std::uint32_t>;

LockKey key_of(const Track& track, const Op& op) { return {op.count != 0 ? 0 : track.id.pid, op.target}; }

struct LockUse {
  std::vector<std::pair<Nanos, Nanos>> holds;
  bool is_held_while_waiting = false;

  // A semaphore has several holders at once.
  [[nodiscard]] bool is_plain() {
    std::ranges::sort(holds);
    const auto overlaps = std::ranges::count_if(holds | std::views::pairwise, [](const auto& pair) {
      return std::get<1>(pair).first + (100 * kMicrosecond) < std::get<0>(pair).second;
    });
    return !is_held_while_waiting && overlaps * 10 < std::ssize(holds);
  }
};

// A hold counts only if the same thread's release is recorded too. Of a reentrant lock, only the outermost hold counts.
std::vector<std::pair<Operation*, Operation*>> pair_holds(Track& track, std::map<LockKey, LockUse>& uses) {
  std::vector<std::pair<Operation*, Operation*>> pairs;
  std::map<LockKey, std::pair<Operation*, int>> open;
  for (Operation& operation : track.operations) {
    const LockKey key = key_of(track, operation.op);
    if (operation.op.kind == OpKind::lock) ++open.try_emplace(key, &operation, 0).first->second.second;
    if (const auto held = open.find(key);
        operation.op.kind == OpKind::unlock && held != open.end() && --held->second.second == 0) {
      uses[key].holds.emplace_back(held->second.first->begin, operation.end);
      pairs.emplace_back(held->second.first, &operation);
      open.erase(held);
    }
    // A hold that waits for an item or for other threads is no work under the lock.
    if (operation.op.kind != OpKind::get && operation.op.kind != OpKind::barrier) continue;
    for (const LockKey& each : open | std::views::keys) uses[each].is_held_while_waiting = true;
    open.clear();
  }
  return pairs;
}

// Inserts a launch at that time, and splits the work that was under way then.
void launch_at(std::vector<Operation>& operations, Nanos time, double device_s) {
  auto at = std::ranges::upper_bound(operations, time, {}, &Operation::end);
  if (at != operations.end() && at->op.kind == OpKind::work && at->begin < time) {
    Operation first = *at;
    first.end = time;
    first.ends_item = false;
    const double share = first.length_s() / at->length_s();
    first.op.scale(share);
    at->op.scale(1 - share);
    at->begin = time;
    at = operations.insert(at, first) + 1;
  }
  operations.insert(at, {.begin = time, .end = time, .op = {.kind = OpKind::launch, .wait_s = device_s}});
}

// With no wait to go by, each item's share is launched as soon as its input is there.
void launch_each_item(Track& track, double busy_s) {
  const auto items = std::ranges::count(track.operations, true, &Operation::ends_item);
  std::size_t start = 0;
  for (const Operation& operation : std::exchange(track.operations, {})) {
    track.operations.push_back(operation);
    const bool is_input =
        operation.op.kind == OpKind::get ||
        (operation.op.kind == OpKind::work && operation.op.stage != track.stage && operation.op.stage != kNoName);
    if (is_input) start = track.operations.size();
    if (!operation.ends_item) continue;
    start = std::min(start, track.operations.size() - 1);
    const Nanos time = track.operations[start].begin;
    track.operations.insert(
        track.operations.begin() + static_cast<std::ptrdiff_t>(start),
        {.begin = time, .end = time, .op = {.kind = OpKind::launch, .wait_s = busy_s / static_cast<double>(items)}});
    start = track.operations.size();
  }
}

}  // namespace

void find_pace(Track& track, TimeRange window) {
  std::vector<Operation*> ends;
  std::vector<Operation*> puts;
  double wait_s = 0;
  for (Operation& operation : track.operations) {
    if (operation.op.kind == OpKind::get || operation.op.kind == OpKind::barrier || operation.op.kind == OpKind::sync)
      return;
    if (operation.op.is_on_channel() && (puts.empty() || puts.front()->op.target == operation.op.target))
      puts.push_back(&operation);
    if (operation.ends_item) ends.push_back(&operation);
    wait_s += operation.op.wait_s;
  }
  if (!puts.empty()) ends = puts;
  // A producer that waits for room keeps its consumers' time, not a clock's.
  Nanos blocked = 0;
  for (const RecordedWait& wait : track.waits) blocked += wait.end - wait.begin;
  if (20 * blocked > track.end - track.begin) return;
  if (wait_s < 0.2 * seconds(track.end - track.begin) || !(follows_a_clock(ends) || is_rate_limited(ends))) return;
  std::vector<Operation> paced;
  const Operation* next = track.operations.data();
  for (const Operation* end : ends) {
    const std::size_t tick = paced.size();
    paced.push_back({.begin = next->begin,
                     .end = next->begin,
                     .op = {.kind = OpKind::pace, .wait_s = seconds(end->end - window.from)}});
    for (; next <= end; ++next) {
      paced.emplace_back(*next).op.wait_s = 0;
      paced[tick].op.wait_s -= paced.back().op.alone_s();
    }
  }
  track.operations = std::move(paced);
}

void match_barriers(std::span<Track* const> tracks) {
  constexpr Nanos kSlack = kMillisecond;
  std::vector<std::vector<Operation*>> threads;  // Each thread's latest barrier comes first.
  for (Track* track : tracks) {
    std::vector<Operation*> barriers;
    for (Operation& operation : track->operations | std::views::reverse) {
      if (operation.op.kind == OpKind::barrier) barriers.push_back(&operation);
    }
    if (!barriers.empty()) threads.push_back(std::move(barriers));
  }
  for (std::uint32_t number = 0; threads.size() > 1 && std::ranges::none_of(threads, &std::vector<Operation*>::empty);
       ++number) {
    auto& first_gone = *std::ranges::min_element(threads, {}, [](const auto& thread) { return thread.back()->end; });
    const Nanos all_there =
        std::ranges::max(threads | std::views::transform([](const auto& thread) { return thread.back()->begin; }));
    const Nanos over = first_gone.back()->end;
    if (all_there > over + kSlack) {
      turn_into_wait(*first_gone.back());
      first_gone.pop_back();
      continue;
    }
    for (auto& thread : threads) {
      thread.back()->op.target = number;
      thread.back()->op.late_s = seconds(thread.back()->end - over);
      thread.back()->op.count = static_cast<std::uint32_t>(threads.size());
      thread.back()->op.wait_s = seconds(std::max<Nanos>(over - all_there, 0));
      thread.pop_back();
    }
  }
  for (Operation* left : threads | std::views::join) turn_into_wait(*left);
}

void keep_contended_locks(std::span<Track* const> tracks, TimeRange window) {
  std::map<LockKey, LockUse> uses;
  std::vector<std::vector<std::pair<Operation*, Operation*>>> holds;
  for (Track* track : tracks) holds.push_back(pair_holds(*track, uses));
  std::map<LockKey, std::uint32_t> numbers;
  for (auto& [key, use] : uses) {
    Nanos held = 0;
    for (const auto [begin, end] : use.holds) held += end - begin;
    if (held * 50 > window.length() && use.is_plain()) numbers.emplace(key, numbers.size());
  }
  for (const auto [track, pairs] : std::views::zip(tracks, holds)) {
    std::set<const Operation*> kept;
    for (const auto [hold, release] : pairs) {
      const auto number = numbers.find(key_of(*track, hold->op));
      if (number == numbers.end()) continue;
      hold->op.target = release->op.target = number->second;
      kept.insert({hold, release});
    }
    std::erase_if(track->operations, [&](const Operation& operation) {
      return (operation.op.kind == OpKind::lock || operation.op.kind == OpKind::unlock) && !kept.contains(&operation);
    });
  }
}

void add_launches(Track& track, double busy_s) {
  std::int64_t syncs = 0;
  double waited_s = 0;
  double host_s = 0;
  for (const Operation& operation : track.operations) {
    syncs += operation.op.kind == OpKind::sync ? 1 : 0;
    (operation.op.kind == OpKind::sync ? waited_s : host_s) +=
        operation.op.stage == track.stage ? operation.length_s() : 0;
  }
  if (2 * syncs < std::ranges::count(track.operations, true, &Operation::ends_item)) {
    if (busy_s > 0) launch_each_item(track, busy_s);
    return;
  }
  // The device ends as each wait does, and has worked since as long before as its share of the time says.
  const double overlap = host_s > 0 ? std::max(busy_s - waited_s, 0.0) / host_s : 0;
  std::vector<Operation> round;
  double round_s = 0;
  for (const Operation& operation : std::exchange(track.operations, {})) {
    if (operation.op.kind != OpKind::sync) {
      round.push_back(operation);
      round_s += operation.op.stage == track.stage ? operation.length_s() : 0;
      continue;
    }
    const Nanos earliest = round.empty() ? operation.begin : round.front().begin;
    const Nanos began =
        std::max(operation.begin - static_cast<Nanos>(overlap * std::exchange(round_s, 0) * kSecond), earliest);
    launch_at(round, began, seconds(operation.end - began));
    std::ranges::move(std::exchange(round, {}), std::back_inserter(track.operations));
    track.operations.push_back(operation);
  }
  std::ranges::move(round, std::back_inserter(track.operations));
}

}  // namespace stallwatch::replay
