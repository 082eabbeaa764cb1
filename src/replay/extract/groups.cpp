#include "replay/extract/groups.hpp"

#include <ranges>
#include <utility>

namespace stallwatch::replay {
namespace {

// Ranks and their loaders share names, but not their work.
std::int64_t group_key(const Track& track, bool trains) {
  if (track.trains || has(track, OpKind::barrier)) return -std::int64_t{track.id.tid};
  const auto put =
      std::ranges::find(track.operations, OpKind::put, [](const Operation& operation) { return operation.op.kind; });
  return trains && put != track.operations.end() ? put->op.target : 0;
}

}  // namespace

void reassign_helper_transfers(std::vector<Track>& tracks) {
  for (Track& helper : tracks) {
    if (!helper.is_helper || helper.operations.empty()) continue;
    const auto owner = std::ranges::find_if(tracks, [&](const Track& track) {
      return !track.is_helper && track.stage == helper.stage && track.id.pid == helper.id.pid;
    });
    if (owner == tracks.end()) continue;
    std::ranges::copy_if(std::exchange(helper.operations, {}), std::back_inserter(owner->operations),
                         [](const Operation& operation) { return operation.op.is_on_channel(); });
    // It may have waited throughout.
    owner->operations.push_back({.begin = owner->end, .end = owner->end, .op = {.stage = owner->stage}});
    std::ranges::stable_sort(owner->operations, {}, &Operation::end);
  }
}

std::vector<Group> group_tracks(std::vector<Track>& tracks, bool trains) {
  std::map<std::int64_t, std::vector<Group>> sets;
  std::set<NameId> known;
  for (Track& track : tracks) {
    Group own{.tracks = {&track}};
    for (const Operation& operation : track.operations) {
      if (operation.op.kind == OpKind::work) own.stages.insert(operation.op.stage);
    }
    if (own.stages.empty()) continue;
    auto& groups = sets[group_key(track, trains)];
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
    for (const Operation& operation : track->operations) {
      const auto samples = track->samples.find(operation.place());
      if (operation.op.kind != OpKind::work || samples == track->samples.end()) continue;
      running_s += operation.length_s() * samples->second.of({Activity::native}) / samples->second.all();
      seconds += operation.length_s() * samples->second.of({Activity::thread}) / samples->second.all();
    }
    // A thread whose timer fires together with the sampler's is seen awake too often, so its CPU clock is the bound.
    seconds += std::min(running_s, track->cpu_s + track->run_queue_s);
  }
  return std::max(seconds, 1e-6);
}

int count_replicas(const Group& group) {
  std::vector<std::pair<Nanos, int>> changes;
  // The end of a process may be noticed late, when the next has begun.
  for (const Track* track : group.tracks)
    changes.insert(changes.end(), {{track->operations.front().begin, 1}, {track->operations.back().end, -1}});
  std::ranges::sort(changes);
  int now = 0;
  int most = 1;
  for (const int change : changes | std::views::values) most = std::max(most, now += change);
  return most;
}

}  // namespace stallwatch::replay
