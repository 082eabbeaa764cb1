#include "replay/extract/habits.hpp"

#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "base/median.hpp"
#include "replay/extract/polling.hpp"

namespace stallwatch::replay {
namespace {

constexpr std::size_t kFewestItems = 40;

// How much the time for `items` items varies.
double spread(const std::vector<Deed*>& ends, std::size_t items) {
  std::vector<double> times;
  for (std::size_t at = items; at < ends.size(); ++at) times.push_back(seconds(ends[at]->end - ends[at - items]->end));
  const double usual = median_of(times);
  for (double& time : times) time = std::abs(time - usual);
  return median_of(times);
}

// Of each period with the next, by rank: near -0.5 if a late item shortens the next period, and else near 0.
double correlation_of_periods(const std::vector<Deed*>& ends) {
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
bool keeps_time(const std::vector<Deed*>& ends) {
  // By the spreads alone, one short run of fixed sleeps in thirty would pass.
  if (ends.size() < kFewestItems || correlation_of_periods(ends) > -0.25) return false;
  const double one = spread(ends, 1);
  return std::ranges::all_of(std::array<std::size_t, 4>{2, 9, 12, 16}, [&](std::size_t items) {
    const double several = spread(ends, items);
    return several > 0.4 * one && several < 1.7 * one;
  });
}

// A rate limiter sleeps for what the work has left of each period, so the period varies less than the work.
bool makes_up_for_work(const std::vector<Deed*>& ends) {
  std::vector<double> work;
  for (const auto [last, end] : ends | std::views::pairwise) {
    work.push_back(0);
    for (const Deed* deed = last + 1; deed <= end; ++deed)
      work.back() += deed->op.gil_s + (deed->op.cpu_s / deed->op.width);
  }
  const double usual = median_of(work);
  for (double& time : work) time = std::abs(time - usual);
  return ends.size() >= kFewestItems && median_of(work) > std::max(3 * spread(ends, 1), 50e-6);
}

void make_plain(Deed& meeting) {
  meeting.op.act = Act::work;
  meeting.op.wait_s = meeting.length_s();
}

using LockKey = std::pair<std::int32_t, std::uint32_t>;

LockKey key_of(const Track& track, const Op& op) { return {op.count != 0 ? 0 : track.id.pid, op.target}; }

struct LockUse {
  std::vector<std::pair<Nanos, Nanos>> holds;
  bool is_held_over_a_channel = false;

  // A semaphore has several holders at once.
  [[nodiscard]] bool is_plain() {
    std::ranges::sort(holds);
    const auto overlaps = std::ranges::count_if(holds | std::views::pairwise, [](const auto& pair) {
      return std::get<1>(pair).first + (100 * kMicrosecond) < std::get<0>(pair).second;
    });
    return !is_held_over_a_channel && overlaps * 10 < std::ssize(holds);
  }
};

// Only a hold whose release is there too, in the same thread, counts; of a reentrant lock, the outermost.
std::vector<std::pair<Deed*, Deed*>> pair_holds(Track& track, std::map<LockKey, LockUse>& uses) {
  std::vector<std::pair<Deed*, Deed*>> pairs;
  std::map<LockKey, std::pair<Deed*, int>> open;
  for (Deed& deed : track.deeds) {
    const LockKey key = key_of(track, deed.op);
    if (deed.op.act == Act::lock) ++open.try_emplace(key, &deed, 0).first->second.second;
    if (const auto held = open.find(key);
        deed.op.act == Act::unlock && held != open.end() && --held->second.second == 0) {
      uses[key].holds.emplace_back(held->second.first->begin, deed.end);
      pairs.emplace_back(held->second.first, &deed);
      open.erase(held);
    }
    if (!deed.op.is_on_channel() && deed.op.act != Act::meet) continue;
    for (const LockKey& each : open | std::views::keys) uses[each].is_held_over_a_channel = true;
    open.clear();
  }
  return pairs;
}

// Before the first deed that ends after that time, or at that time within it.
void launch_at(std::vector<Deed>& deeds, Nanos time, double device_s) {
  auto at = std::ranges::upper_bound(deeds, time, {}, &Deed::end);
  if (at != deeds.end() && at->op.act == Act::work && at->begin < time) {
    Deed first = *at;
    first.end = time;
    first.ends_item = false;
    const double share = first.length_s() / at->length_s();
    first.op.scale(share);
    at->op.scale(1 - share);
    at->begin = time;
    at = deeds.insert(at, first) + 1;
  }
  deeds.insert(at, {.begin = time, .end = time, .op = {.act = Act::launch, .wait_s = device_s}});
}

// With no wait to go by, each item's share is launched as soon as its input is there.
void launch_each_item(Track& track, double busy_s) {
  const auto items = std::ranges::count(track.deeds, true, &Deed::ends_item);
  std::size_t start = 0;
  for (const Deed& deed : std::exchange(track.deeds, {})) {
    track.deeds.push_back(deed);
    const bool is_input = deed.op.act == Act::get ||
                          (deed.op.act == Act::work && deed.op.stage != track.stage && deed.op.stage != kNoName);
    if (is_input) start = track.deeds.size();
    if (!deed.ends_item) continue;
    start = std::min(start, track.deeds.size() - 1);
    const Nanos time = track.deeds[start].begin;
    track.deeds.insert(
        track.deeds.begin() + static_cast<std::ptrdiff_t>(start),
        {.begin = time, .end = time, .op = {.act = Act::launch, .wait_s = busy_s / static_cast<double>(items)}});
    start = track.deeds.size();
  }
}

}  // namespace

void find_pace(Track& track, TimeRange window) {
  std::vector<Deed*> ends;
  std::vector<Deed*> puts;
  double wait_s = 0;
  for (Deed& deed : track.deeds) {
    if (deed.op.act == Act::get || deed.op.act == Act::meet || deed.op.act == Act::sync) return;
    if (deed.op.is_on_channel() && (puts.empty() || puts.front()->op.target == deed.op.target)) puts.push_back(&deed);
    if (deed.ends_item) ends.push_back(&deed);
    wait_s += deed.op.wait_s;
  }
  if (!puts.empty()) ends = puts;
  // A producer that waits for room keeps its consumers' time, not a clock's.
  Nanos held_up = 0;
  for (const Waited& wait : track.waits) held_up += wait.end - wait.begin;
  if (20 * held_up > track.end - track.begin) return;
  if (wait_s < 0.2 * seconds(track.end - track.begin) || !(keeps_time(ends) || makes_up_for_work(ends))) return;
  std::vector<Deed> paced;
  const Deed* next = track.deeds.data();
  for (const Deed* end : ends) {
    const std::size_t tick = paced.size();
    paced.push_back({.begin = next->begin,
                     .end = next->begin,
                     .op = {.act = Act::pace, .wait_s = seconds(end->end - window.from)}});
    for (; next <= end; ++next) {
      paced.emplace_back(*next).op.wait_s = 0;
      paced[tick].op.wait_s -= paced.back().op.alone_s();
    }
  }
  track.deeds = std::move(paced);
}

void match_meetings(std::span<Track* const> tracks) {
  constexpr Nanos kSlack = kMillisecond;
  std::vector<std::vector<Deed*>> parties;  // the latest first
  for (Track* track : tracks) {
    std::vector<Deed*> meetings;
    for (Deed& deed : track->deeds | std::views::reverse) {
      if (deed.op.act == Act::meet) meetings.push_back(&deed);
    }
    if (!meetings.empty()) parties.push_back(std::move(meetings));
  }
  for (std::uint32_t number = 0; parties.size() > 1 && std::ranges::none_of(parties, &std::vector<Deed*>::empty);
       ++number) {
    auto& first_gone = *std::ranges::min_element(parties, {}, [](const auto& party) { return party.back()->end; });
    const Nanos all_there =
        std::ranges::max(parties | std::views::transform([](const auto& party) { return party.back()->begin; }));
    const Nanos over = first_gone.back()->end;
    if (all_there > over + kSlack) {
      make_plain(*first_gone.back());
      first_gone.pop_back();
      continue;
    }
    for (auto& party : parties) {
      party.back()->op.target = number;
      party.back()->op.late_s = seconds(party.back()->end - over);
      party.back()->op.count = static_cast<std::uint32_t>(parties.size());
      party.back()->op.wait_s = seconds(std::max<Nanos>(over - all_there, 0));
      party.pop_back();
    }
  }
  for (Deed* left : parties | std::views::join) make_plain(*left);
}

void keep_contended_locks(std::span<Track* const> tracks, TimeRange window) {
  std::map<LockKey, LockUse> uses;
  std::vector<std::vector<std::pair<Deed*, Deed*>>> holds;
  for (Track* track : tracks) holds.push_back(pair_holds(*track, uses));
  std::map<LockKey, std::uint32_t> numbers;
  for (auto& [key, use] : uses) {
    Nanos held = 0;
    for (const auto [begin, end] : use.holds) held += end - begin;
    if (held * 50 > window.length() && use.is_plain()) numbers.emplace(key, numbers.size());
  }
  for (const auto [track, pairs] : std::views::zip(tracks, holds)) {
    std::set<const Deed*> kept;
    for (const auto [hold, release] : pairs) {
      const auto number = numbers.find(key_of(*track, hold->op));
      if (number == numbers.end()) continue;
      hold->op.target = release->op.target = number->second;
      kept.insert({hold, release});
    }
    std::erase_if(track->deeds, [&](const Deed& deed) {
      return (deed.op.act == Act::lock || deed.op.act == Act::unlock) && !kept.contains(&deed);
    });
  }
}

void add_launches(Track& track, double busy_s) {
  std::int64_t syncs = 0;
  double waited_s = 0;
  double host_s = 0;
  for (const Deed& deed : track.deeds) {
    syncs += deed.op.act == Act::sync ? 1 : 0;
    (deed.op.act == Act::sync ? waited_s : host_s) += deed.op.stage == track.stage ? deed.length_s() : 0;
  }
  if (2 * syncs < std::ranges::count(track.deeds, true, &Deed::ends_item)) {
    if (busy_s > 0) launch_each_item(track, busy_s);
    return;
  }
  // The device ends as each wait does, and has worked since as long before as its share of the time says.
  const double overlap = host_s > 0 ? std::max(busy_s - waited_s, 0.0) / host_s : 0;
  std::vector<Deed> round;
  double round_s = 0;
  for (const Deed& deed : std::exchange(track.deeds, {})) {
    if (deed.op.act != Act::sync) {
      round.push_back(deed);
      round_s += deed.op.stage == track.stage ? deed.length_s() : 0;
      continue;
    }
    const Nanos earliest = round.empty() ? deed.begin : round.front().begin;
    const Nanos began =
        std::max(deed.begin - static_cast<Nanos>(overlap * std::exchange(round_s, 0) * kSecond), earliest);
    launch_at(round, began, seconds(deed.end - began));
    std::ranges::move(std::exchange(round, {}), std::back_inserter(track.deeds));
    track.deeds.push_back(deed);
  }
  std::ranges::move(round, std::back_inserter(track.deeds));
}

}  // namespace stallwatch::replay
