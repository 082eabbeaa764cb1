// Searches for the best session configuration in few trials. It is pure: the caller does the measuring.
#pragma once

#include <functional>

#include "timeline/inference.hpp"

namespace stallwatch::inference {

// A value that is given is held fixed.
struct SearchSpace {
  std::vector<std::string> providers;
  std::int64_t cores = 1;
  std::int64_t most_sessions = 1;  // This many sessions fit in memory.
  std::optional<std::int64_t> threads;
  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> sessions;
  std::optional<Nanos> max_latency_ns;  // This limit applies to p99.
  std::optional<double> rate_per_s;
  bool is_grid = false;  // If this is set, every configuration gets a full measurement.
};

enum class Effort : std::uint8_t { quick, full, open_loop };

using Measure = std::function<Trial(const SessionConfig&, Effort)>;

struct SearchResult {
  std::vector<Trial> trials;  // The latest trial of each configuration, followed by the open-loop trials.
  std::optional<std::size_t> best;
};

SearchResult search(const SearchSpace& space, const Measure& measure);

}  // namespace stallwatch::inference
