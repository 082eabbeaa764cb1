// Which threads work together.
#pragma once

#include <set>

#include "replay/extract/costs.hpp"

namespace stallwatch::replay {

struct Group {
  std::set<NameId> stages;
  std::vector<Track*> tracks;
  bool is_in_flow = false;
  Spin pool_spin;
  Help help;         // by the totals
  double claim = 0;  // on the helpers of its process
};

// A pool's own thread hands out the tasks for whoever asked, so its puts become that thread's.
void adopt_helpers_moves(std::vector<Track>& tracks);

// Stages that share a thread share them all.
std::vector<Group> group_tracks(std::vector<Track>& tracks, bool trains);

double time_in_native_code(const Group& group);
int count_replicas(const Group& group);

}  // namespace stallwatch::replay
