#include "timeline/hosts.hpp"

#include <algorithm>
#include <csignal>
#include <limits>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <utility>
#include "base/median.hpp"

namespace stallwatch {
namespace {

struct Milestone {
  std::int64_t position;
  Nanos time;
};

std::vector<Milestone> milestones(const Run& run) {
  std::vector<Milestone> all;
  for (const Totals& interval : run.intervals) {
    if (interval.ranks.empty()) continue;
    const RankTotals& rank = interval.ranks.front();
    if (rank.steps > 0 && (all.empty() || rank.position > all.back().position))
      all.push_back({.position = rank.position, .time = rank.stepped_at_ns});
  }
  return all;
}

void shift(Totals& interval, Nanos offset) {
  interval.begin_ns += offset;
  interval.end_ns += offset;
  for (RankTotals& rank : interval.ranks) {
    rank.moved_at_ns += offset;
    rank.stepped_at_ns += offset;
    if (rank.began_ns) *rank.began_ns += offset;
  }
}

void renumber_channels(Totals& interval, std::int64_t first_id) {
  for (ChannelTotals& channel : interval.channels) channel.id += first_id;
  for (LinkTotals& link : interval.links) link.channel += first_id;
}

void join_endings(Run& lead, const Run& other) {
  lead.live = lead.live || other.live;
  if (!lead.ending || !other.ending) return;
  lead.ending->is_cut = std::max(lead.ending->is_cut, other.ending->is_cut);
  // Once one host has failed, a scheduler sends the others SIGTERM, so their status is not the one to show.
  const auto severity = [](const RunEnding& ending) {
    if (ending.exit_code == 0 || !ending.stop_reason.empty()) return 0;
    return ending.signal == SIGTERM || ending.exit_code == 128 + SIGTERM ? 1 : 2;
  };
  if (severity(*other.ending) <= severity(*lead.ending)) return;
  lead.ending->exit_code = other.ending->exit_code;
  lead.ending->signal = other.ending->signal;
}

// Sorts the notes, and keeps one copy of each fact that several hosts reported.
void put_notes_in_order(Run& run) {
  std::set<std::pair<NoteKind, std::string>> said;
  std::erase_if(run.notes, [&](const Note& note) {
    return note.kind >= NoteKind::unseen && !said.emplace(note.kind, note.text).second;
  });
  std::ranges::stable_sort(run.notes, {}, &Note::time_ns);
}

void add_facts(Run& lead, Run& other, Nanos offset) {
  for (Note& note : other.notes) {
    note.time_ns += offset;
    lead.notes.push_back(std::move(note));
  }
  lead.inference.add(other.inference);
  if (!lead.profile) lead.profile = std::move(other.profile);
  lead.damaged_blocks += other.damaged_blocks;
  for (const std::string& missing : other.missing) lead.missing.push_back("on " + other.start.host + ", " + missing);
}

// Returns the host's totals for each of the lead's intervals, and adds its notes and ending to the lead.
std::vector<Totals> merge_hosts(Run& lead, Run other, Nanos offset) {
  constexpr std::int64_t kChannelsOfAHost = std::int64_t{1} << 32;
  lead.other_hosts.push_back(
      {.start = other.start, .wall_ns = other.ending ? other.ending->wall_ns : other.recorded_ns});
  std::vector<Totals> beside(lead.intervals.size());
  for (Totals& interval : other.intervals) {
    if (beside.empty()) break;
    shift(interval, offset);
    renumber_channels(interval, std::ssize(lead.other_hosts) * kChannelsOfAHost);
    for (MemoryTotals& row : interval.memory) row.host = std::ssize(lead.other_hosts);
    for (MemoryPressure& pressure : interval.memory_pressure) pressure.host = std::ssize(lead.other_hosts);
    const Nanos middle = interval.begin_ns + (interval.covered_ns / 2);
    const auto place = std::ranges::upper_bound(lead.intervals, middle, {}, &Totals::end_ns) - lead.intervals.begin();
    merge(beside[std::min(static_cast<std::size_t>(place), beside.size() - 1)], interval);
  }
  add_facts(lead, other, offset);
  join_endings(lead, other);
  return beside;
}

void merge_each_beside(std::vector<Totals>& into, std::vector<Totals> others) {
  for (auto [own, other] : std::views::zip(into, others)) merge_beside(own, std::exchange(other, {}));
}

// Merges by halves, since each merge passes over all the rows so far.
std::vector<Totals> merge_hosts(Run& lead, std::span<const SecondaryRun> secondaries) {
  if (secondaries.size() == 1) return merge_hosts(lead, std::move(*secondaries[0].run), secondaries[0].offset);
  std::vector<Totals> beside = merge_hosts(lead, secondaries.first(secondaries.size() / 2));
  merge_each_beside(beside, merge_hosts(lead, secondaries.subspan(secondaries.size() / 2)));
  return beside;
}

void append_attempt(Run& whole, Run later) {
  const Nanos offset = std::max(whole.recorded_ns, whole.ending ? whole.ending->wall_ns : 0);
  whole.notes.push_back({.time_ns = offset, .kind = NoteKind::warning, .text = "the job was requeued"});
  for (Totals& interval : later.intervals) {
    shift(interval, offset);
    whole.intervals.push_back(std::move(interval));
  }
  add_facts(whole, later, offset);
  put_notes_in_order(whole);
  for (LastEvent& event : later.last_events) event.time_ns += offset;
  for (OtherHost& host : later.other_hosts) host.wall_ns += offset;
  if (later.ending) later.ending->wall_ns += offset;
  whole.last_events = std::move(later.last_events);
  whole.other_hosts = std::move(later.other_hosts);
  whole.start.host = later.start.host;
  whole.start.attempt = later.start.attempt;
  whole.ending = later.ending;
  whole.live = later.live;
  whole.recorded_ns = offset + later.recorded_ns;
}

}  // namespace

void coarsen(Run& run, std::int64_t most) {
  constexpr std::int64_t kLastFew = 4;
  if (std::ssize(run.intervals) <= most) return;
  const Nanos longest = 2 * (run.intervals.back().end_ns - run.intervals.front().begin_ns) / most;
  merge_neighbours(run.intervals, longest, kLastFew);
}

std::int64_t lowest_rank(const Run& run) {
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  for (const Totals& interval : run.intervals) {
    if (!interval.ranks.empty()) lowest = std::min(lowest, interval.ranks.front().rank);
  }
  return lowest;
}

Nanos time_offset(const Run& lead, const Run& other) {
  const auto known = milestones(lead);
  std::vector<Nanos> offsets;
  for (const auto [position, time] : milestones(other)) {
    const auto after = std::ranges::lower_bound(known, position, {}, &Milestone::position);
    if (after == known.end() || (after == known.begin() && after->position != position)) continue;
    const Milestone& before = after->position == position ? *after : after[-1];
    const std::int64_t steps = std::max<std::int64_t>(after->position - before.position, 1);
    offsets.push_back(before.time + ((after->time - before.time) / steps * (position - before.position)) - time);
  }
  if (offsets.empty()) return other.start.started_at_unix_ns - lead.start.started_at_unix_ns;
  return median_of(std::move(offsets));
}

void merge_secondaries(Run& lead, std::span<const SecondaryRun> secondaries) {
  if (secondaries.empty()) return;
  merge_each_beside(lead.intervals, merge_hosts(lead, secondaries));
  put_notes_in_order(lead);
}

Run join_runs(std::vector<Run> runs) {
  std::map<std::int64_t, std::multimap<std::int64_t, Run*>> attempts;
  for (Run& run : runs) attempts[run.start.attempt].emplace(lowest_rank(run), &run);
  std::optional<Run> whole;
  for (const auto& hosts : attempts | std::views::values) {
    Run& lead = *hosts.begin()->second;
    std::vector<SecondaryRun> secondaries;
    for (Run* other : hosts | std::views::values | std::views::drop(1))
      secondaries.push_back({.run = other, .offset = time_offset(lead, *other)});
    merge_secondaries(lead, secondaries);
    if (whole) {
      append_attempt(*whole, std::move(lead));
    } else {
      whole = std::move(lead);
    }
  }
  return std::move(*whole);
}

}  // namespace stallwatch
