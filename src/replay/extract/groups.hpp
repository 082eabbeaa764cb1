// Groups the recorded threads into worker pools. A group points into the tracks that it was made from.
#pragma once

#include <set>

#include "replay/extract/costs.hpp"

namespace stallwatch::replay {

struct Group {
  std::set<NameId> stages;
  std::vector<Track*> tracks;
  bool is_in_flow = false;
  Spin pool_spin;
  HelperTime help;   // This comes from the totals.
  double claim = 0;  // This is its weight when the helper threads of its process are shared out.
};

// A pool's own thread hands out the tasks for whoever asked, so its puts become that thread's.
void reassign_helper_transfers(std::vector<Track>& tracks);

// Stages that share one thread are put in one group, with all of their threads.
std::vector<Group> group_tracks(std::vector<Track>& tracks, bool trains);

double time_in_native_code(const Group& group);
int count_replicas(const Group& group);

}  // namespace stallwatch::replay
