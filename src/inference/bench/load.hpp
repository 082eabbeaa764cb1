// Generates load on a model for one window of time.
#pragma once

#include <functional>

#include "inference/model.hpp"
#include "timeline/histogram.hpp"

namespace stallwatch::inference {

struct Window {
  Nanos length_ns = 0;
  std::int64_t runs = 0;
  Nanos busy_ns = 0;
  double per_s = 0;  // This counts inferences, not batches.
  Histogram latencies;
};

// Each method uses one thread per session, and throws ModelError.
class Load {
 public:
  // Runs each session once, untimed, because a new shape costs allocations.
  Load(Model& model, const SessionConfig& setting);

  // Each thread starts a run as soon as its last one has ended.
  Window closed_loop(Nanos length, std::int64_t fewest_runs);
  // Requests arrive at random whether or not the model keeps up, and a run takes those that are due, up to a batch.
  // Latency counts from when a request was due, and a backlog carries over into the next window.
  Window open_loop(Nanos length, double per_second);

 private:
  Window in_threads(const std::function<void(Window&)>& work) const;
  void run(std::int64_t batch) const;

  Model& model_;
  SessionConfig setting_;
  std::vector<Tensor> inputs_;
  std::vector<stallwatch_tensor> views_;
  Nanos backlog_ns_ = 0;
  std::uint64_t windows_ = 0;
};

}  // namespace stallwatch::inference
