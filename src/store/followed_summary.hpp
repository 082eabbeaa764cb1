// A host's summary, kept up to date as it grows, in bounded memory and a piece at a time.
#pragma once

#include <map>

#include "store/tail.hpp"
#include "timeline/curve.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

using MetricKey = std::tuple<std::string, std::int64_t>;  // its stored name, and its rank
using Curves = std::map<MetricKey, Curve, std::less<>>;

class FollowedSummary {
 public:
  explicit FollowedSummary(std::filesystem::path path) : path_(std::move(path)) {}

  // Notices what is new. Returns whether the run has changed by that alone. Throws Error, as the next two do.
  bool look();
  // Each reads one piece, and returns whether there was one. The points come apart, so that the figures need not wait.
  bool read_figures();
  bool read_points();
  // The points of one metric in some steps, which the curves may be too coarse for.
  bool read_closely(Tail& tail, const MetricKey& metric, StepRange steps, Curve& curve) const;

  // Its older intervals are joined into longer ones.
  [[nodiscard]] const Run& run() const { return state_.run; }
  [[nodiscard]] const Curves& curves() const { return state_.curves; }
  [[nodiscard]] bool has_all_figures() const { return state_.figures.has_seen(size_); }
  // It goes up when the file has been replaced.
  [[nodiscard]] int edition() const { return edition_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  struct State {
    Run run;
    Curves curves;
    Tail figures{.piece_size = 1 << 20};  // so that it holds roll-ups with their parts
    Tail points;
  };

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::size_t size_ = 0;
  std::size_t indexed_ = 0;
  int edition_ = 0;
  State state_;
};

}  // namespace stallwatch
