#include "replay/extract/groups.hpp"

#include <ranges>
#include <utility>

namespace stallwatch::replay {
namespace {

// Ranks and their loaders share names, but not their work.
std::int64_t set_apart(const Track& track, bool trains) {
  if (track.trains || has(track, Act::meet)) return -std::int64_t{track.id.tid};
  const auto put = std::ranges::find(track.deeds, Act::put, [](const Deed& deed) { return deed.op.act; });
  return trains && put != track.deeds.end() ? put->op.target : 0;
}

}  // namespace

void adopt_helpers_moves(std::vector<Track>& tracks) {
  for (Track& helper : tracks) {
    if (!helper.assists || helper.deeds.empty()) continue;
    const auto owner = std::ranges::find_if(tracks, [&](const Track& track) {
      return !track.assists && track.stage == helper.stage && track.id.pid == helper.id.pid;
    });
    if (owner == tracks.end()) continue;
    std::ranges::copy_if(std::exchange(helper.deeds, {}), std::back_inserter(owner->deeds),
                         [](const Deed& deed) { return deed.op.is_on_channel(); });
    // It may have waited throughout.
    owner->deeds.push_back({.begin = owner->end, .end = owner->end, .op = {.stage = owner->stage}});
    std::ranges::stable_sort(owner->deeds, {}, &Deed::end);
  }
}

std::vector<Group> group_tracks(std::vector<Track>& tracks, bool trains) {
  std::map<std::int64_t, std::vector<Group>> sets;
  std::set<NameId> known;
  for (Track& track : tracks) {
    Group own{.tracks = {&track}};
    for (const Deed& deed : track.deeds) {
      if (deed.op.act == Act::work) own.stages.insert(deed.op.stage);
    }
    if (own.stages.empty()) continue;
    auto& groups = sets[set_apart(track, trains)];
    const std::size_t known_before = known.size();
    known.insert(own.stages.begin(), own.stages.end());
    if (known.size() == known_before + own.stages.size()) {
      groups.push_back(std::move(own));
      continue;
    }
    std::erase_if(groups, [&](Group& other) {
      if (std::ranges::none_of(own.stages, [&](NameId stage) { return other.stages.contains(stage); })) return false;
      own.stages.merge(other.stages);
      std::ranges::move(std::exchange(own.tracks, std::move(other.tracks)), std::back_inserter(own.tracks));
      return true;
    });
    groups.push_back(std::move(own));
  }
  return sets | std::views::values | std::views::join | std::ranges::to<std::vector>();
}

double time_in_native_code(const Group& group) {
  double seconds = 0;
  for (const Track* track : group.tracks) {
    double running_s = 0;
    for (const Deed& deed : track->deeds) {
      const auto looks = track->looks.find(deed.place());
      if (deed.op.act != Act::work || looks == track->looks.end()) continue;
      running_s += deed.length_s() * looks->second.of({Activity::native}) / looks->second.all();
      seconds += deed.length_s() * looks->second.of({Activity::thread}) / looks->second.all();
    }
    // A thread whose timer rings with the sampler's is seen awake too often. Its clocks do not err so.
    seconds += std::min(running_s, track->cpu_s + track->run_queue_s);
  }
  return std::max(seconds, 1e-6);
}

int count_replicas(const Group& group) {
  std::vector<std::pair<Nanos, int>> changes;
  // The end of a process may be noticed late, when the next has begun.
  for (const Track* track : group.tracks)
    changes.insert(changes.end(), {{track->deeds.front().begin, 1}, {track->deeds.back().end, -1}});
  std::ranges::sort(changes);
  int now = 0;
  int most = 1;
  for (const int change : changes | std::views::values) most = std::max(most, now += change);
  return most;
}

}  // namespace stallwatch::replay
