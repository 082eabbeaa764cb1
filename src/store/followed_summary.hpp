// Follows a host's summary file as it grows, incrementally and in bounded memory.
#pragma once

#include <map>

#include "store/tail.hpp"
#include "timeline/curve.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

using MetricKey = std::tuple<std::string, std::int64_t>;  // A metric's stored name and its rank.
using Curves = std::map<MetricKey, Curve, std::less<>>;

class FollowedSummary {
 public:
  explicit FollowedSummary(std::filesystem::path path) : path_(std::move(path)) {}

  // Checks the file for growth or replacement, and returns whether that alone changed the run. This and the next two
  // throw Error.
  bool poll();
  // Each reads one piece, and returns whether there was one. Points are read separately, so that they do not delay the
  // figures.
  bool read_figures();
  bool read_points();
  // Reads the next piece of one metric within `steps`, at a finer resolution than curves() keeps.
  bool read_zoomed(Tail& tail, const MetricKey& metric, StepRange steps, Curve& curve) const;

  // The run's older intervals are merged into longer ones.
  [[nodiscard]] const Run& run() const { return state_.run; }
  [[nodiscard]] const Curves& curves() const { return state_.curves; }
  [[nodiscard]] bool has_all_figures() const { return state_.figures.has_seen(size_); }
  // This increases each time the file is replaced.
  [[nodiscard]] int generation() const { return generation_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  struct State {
    Run run;
    Curves curves;
    Tail figures{.piece_size = 1 << 20};  // A piece is large enough to hold a roll-up together with its parts.
    Tail points;
  };

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::vector<std::filesystem::path> traces_;
  std::size_t size_ = 0;
  std::size_t indexed_ = 0;
  int generation_ = 0;
  State state_;
};

}  // namespace stallwatch
