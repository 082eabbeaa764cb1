// Replays a run unchanged, and if that comes out right, with any changes.
#pragma once

#include <expected>

#include "analysis/prediction/kernel_predictor.hpp"
#include "analysis/prediction/saving.hpp"
#include "analysis/prediction/workload_estimates.hpp"
#include "replay/change.hpp"
#include "replay/demand.hpp"
#include "replay/engine.hpp"
#include "timeline/detail.hpp"

namespace stallwatch {

using Changes = std::vector<replay::Change>;

struct Facts;

// How things stand in the record, for choosing changes and saying what they change.
struct Setup {
  struct Stage {
    std::int64_t replicas = 1;
    ReplicaKind kind{};
  };
  std::map<std::string, Stage> stages;
  std::map<std::string, std::int64_t> capacities;
  std::int64_t cores = 0;
  std::int64_t threads = 0;  // This is the size of torch's pool, or 0 if it is not known.
  std::int64_t prefetch_factor = 0;
  std::int64_t batch_size = 0;
  Framework framework{};
  bool is_python = false;
  std::string unit;
  Figure per_s;
};

// It keeps no reference to what it was made from.
class Predictor {
 public:
  Predictor(const Facts& facts, const DetailSource& source);

  [[nodiscard]] const ReplayCheck& check() const { return check_; }
  [[nodiscard]] const replay::Vocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] const Setup& setup() const { return setup_; }
  // It is empty if the run has no kernels.
  [[nodiscard]] const std::optional<KernelPredictor>& kernels() const { return kernels_; }
  // As shares of the time.
  [[nodiscard]] const replay::Demands& demands() const { return demands_; }
  [[nodiscard]] Prediction predict(const Changes& changes) const;

 private:
  struct Window {
    replay::Workload workload;
    replay::Outcome unchanged;
  };

  // These are summed over the windows. Each time is a share of the unchanged time.
  struct Replayed {
    double time = 0;
    double estimated = 0;
    double samples = 0;
    bool resizes_threads = false;
    replay::Demands demands;
    std::vector<SliceTimes> slices;
  };

  [[nodiscard]] std::expected<Replayed, Decline> replay_windows(const Changes& changes, bool fixes_threads) const;
  void read_windows(const Facts& facts, const DetailSource& source);
  void check_windows(const Facts& facts);
  void learn_names(const Facts& facts);
  [[nodiscard]] Changes without_pauses(Changes changes) const;
  [[nodiscard]] double with_pauses(double share, const Changes& changes) const;

  Setup setup_;
  replay::Vocabulary vocabulary_;
  ReplayCheck check_;
  std::optional<KernelPredictor> kernels_;
  WorkloadEstimator workloads_;
  SavingEstimator savings_;
  bool is_on_gpu_ = false;
  bool workers_displace_threads_ = false;
  std::vector<Window> windows_;
  replay::Demands demands_;
  double steady_s_ = 0;
  // Rare pauses fall into a window by luck, so for a long run their shares come from the totals.
  std::map<std::string, double> pauses_;
  // On one core, this stage computes in native code that may start threads once it has more cores.
  std::optional<std::string> may_start_threads_;
};

}  // namespace stallwatch
