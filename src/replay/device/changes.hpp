// The changes that the kernel-level replay can make. Each rewrites the graph, in a file of its own in changes/.
#pragma once

#include "replay/change.hpp"
#include "replay/device/graph.hpp"

namespace stallwatch::replay {

// Where a change rests on a model, it is made three times: as expected, and with that model's error at either end.
enum class Outlook : std::uint8_t { worst, expected, best };

inline double by_outlook(Outlook outlook, double worst, double expected, double best) {
  return outlook == Outlook::worst ? worst : outlook == Outlook::expected ? expected : best;
}

struct Rewritten {
  bool is_estimate = false;  // New durations come from a roofline or another formula, and not from the trace.
  double work = 1;           // A step now does this many times the work.
};

// The error says why the change cannot be made, as a clause that can follow a colon.
using Rewrite = std::expected<Rewritten, std::string>;

Rewrite capture_cuda_graphs(Graph& graph, const Change& change, Outlook outlook);
Rewrite remove_syncs(Graph& graph, const Change& change, Outlook outlook);
Rewrite pin_memory(Graph& graph, const Change& change, Outlook outlook);
Rewrite speed_up_input(Graph& graph, const Change& change, Outlook outlook);
Rewrite fuse_optimizer(Graph& graph, const Change& change, Outlook outlook);
Rewrite lower_precision(Graph& graph, const Change& change, Outlook outlook);
Rewrite resize_batch(Graph& graph, const Change& change, Outlook outlook);
Rewrite speed_up_gpu(Graph& graph, const Change& change, Outlook outlook);

bool can_rewrite_for(const Change& change);
// Makes changes that all pass `can_rewrite_for`, in the order in which they build on each other.
Rewrite rewrite(Graph& graph, const std::vector<Change>& changes, Outlook outlook);

}  // namespace stallwatch::replay
