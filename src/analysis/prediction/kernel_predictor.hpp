// Predicts changes to a GPU job from its single kernels: those of a profile, of `--kernels` or of an imported trace.
#pragma once

#include "analysis/prediction/prediction.hpp"
#include "replay/device/calibration.hpp"

namespace stallwatch {

struct Facts;

// It keeps no reference to what it was made from.
class KernelPredictor {
 public:
  KernelPredictor(const Facts& facts, replay::Graph graph, TraceSource source);

  [[nodiscard]] const ReplayCheck& check() const { return check_; }
  [[nodiscard]] const replay::Graph& graph() const { return calibration_.graph; }
  // Whether the changes are for this replay, and not for that of the job's threads and queues.
  [[nodiscard]] bool answers(const std::vector<replay::Change>& changes) const;
  // Fills in the gain, or why there is none. The gain of a batch size is in samples a second.
  void predict(Prediction& prediction) const;

 private:
  replay::Calibration calibration_;
  ReplayCheck check_;
  bool is_imported_ = false;
  bool loads_in_the_loop_ = false;
  double paused_share_ = 0;  // No change here shortens evaluations or checkpoints.
  double steady_s_ = 0;
  Figure per_s_;
};

}  // namespace stallwatch
