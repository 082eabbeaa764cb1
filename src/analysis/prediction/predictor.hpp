// Replays a run unchanged, and if that comes out right, with any changes.
#pragma once

#include <span>

#include "analysis/report.hpp"
#include "replay/change.hpp"
#include "replay/demand.hpp"
#include "replay/engine.hpp"
#include "timeline/detail.hpp"

namespace stallwatch {

using Changes = std::vector<replay::Change>;

// The time that the work of one slice of the record takes.
struct SliceTimes {
  double at_s = 0;
  double before_s = 0;
  double after_s = 0;
};

struct Replayed {
  Changes changes;
  Prediction prediction;
  std::vector<SliceTimes> slices;

  [[nodiscard]] double speedup() const { return prediction.gain ? prediction.gain->speedup : 0; }
};

// What the totals have shown. `report` has the stages, the channels and their verdict so far.
struct Groundwork {
  const Run& run;
  const Report& report;
  const Totals& whole;
  std::span<const Totals> steady;
  double device_busy = 0;  // as a share of the time; 0 if not known
};

// How things stand in the record, for choosing and wording changes.
struct Setup {
  struct Stage {
    std::int64_t replicas = 1;
    bool is_python = false;
    bool has_own_processes = false;
    bool is_pooled = false;
  };
  std::map<std::string, Stage> stages;
  std::map<std::string, std::int64_t> capacities;
  std::string workers_setting = "num_workers";
  std::int64_t cores = 0;
  bool is_python = false;
  std::string unit;
  Figure per_s;
};

class Predictor {
 public:
  Predictor() = default;
  Predictor(const Groundwork& ground, Setup setup, const DetailSource& source);

  [[nodiscard]] const ReplayCheck& check() const { return check_; }
  [[nodiscard]] const replay::Vocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] const Setup& setup() const { return setup_; }
  // As shares of the time.
  [[nodiscard]] const replay::Demands& demands() const { return demands_; }
  [[nodiscard]] Replayed predict(const Changes& changes) const;

 private:
  struct Window {
    replay::Workload workload;
    replay::Outcome unchanged;
  };

  void read_windows(const Groundwork& ground, const DetailSource& source);
  void check_windows(const Groundwork& ground);
  void learn_names(const Groundwork& ground);
  [[nodiscard]] Changes without_pauses(Changes changes) const;
  [[nodiscard]] double with_pauses(double share, const Changes& changes) const;

  Setup setup_;
  replay::Vocabulary vocabulary_;
  ReplayCheck check_;
  std::vector<Window> windows_;
  replay::Demands demands_;
  double steady_s_ = 0;
  // Rare pauses fall into a window by luck, so for a long run their shares come from the totals.
  std::map<std::string, double> pauses_;
};

}  // namespace stallwatch
