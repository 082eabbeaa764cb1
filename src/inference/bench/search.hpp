// Looks for the best setting in few trials. Pure: the caller does the measuring.
#pragma once

#include <functional>

#include "timeline/inference.hpp"

namespace stallwatch::inference {

// A figure that is given is not searched.
struct SearchSpace {
  std::vector<std::string> providers;
  std::int64_t cores = 1;
  std::int64_t most_sessions = 1;  // that fit in memory
  std::optional<std::int64_t> threads;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> sessions;
  std::optional<Nanos> max_latency_ns;  // for p99
  std::optional<double> rate_per_s;
  bool is_grid = false;  // measure every setting in full
};

enum class Effort : std::uint8_t { glance, full, open_loop };

using Measure = std::function<Trial(const SessionConfig&, Effort)>;

struct Searched {
  std::vector<Trial> trials;  // the latest of each setting, and then those in an open loop
  std::optional<std::size_t> best;
};

Searched search(const SearchSpace& space, const Measure& measure);

}  // namespace stallwatch::inference
