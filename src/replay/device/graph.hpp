// A trace's steps as a dependency graph: the host's order, launches, each stream's order, and synchronizations.
#pragma once

#include <cmath>
#include <expected>
#include <span>

#include "timeline/profile/flops.hpp"
#include "timeline/profile/gpu_table.hpp"
#include "timeline/profile/step_trace.hpp"

namespace stallwatch::replay {

inline constexpr std::int32_t kNoTask = -1;

// A kernel, a copy or a fill.
struct DeviceTask {
  double duration_s = 0;
  double latency_s = 0;  // On an idle stream, it starts this long after its launch began.
  double gap_s = 0;      // It starts at least this long after what it follows.
  std::int32_t stream = 0;
  std::int32_t after = kNoTask;  // It also follows this task, which is in another stream.
  Work work{};
  bool is_pageable = false;
  double bytes = 0;
  // This is the operator that launched it, if that has a formula. The task has this share of the operator's time.
  OperatorCost cost;
  double share_of_operator = 0;
};

// The host's threads take turns, so their calls are one sequence. A change of phase or step is a call that does
// nothing.
struct HostCall {
  enum class Kind : std::uint8_t { marker, step_end, launch, graph_launch, blocking_copy, sync };

  Kind kind{};
  std::optional<Phase> phase;  // This is the phase of `before_s`.
  double before_s = 0;         // The host works this long between the previous call and this one.
  double own_s = 0;            // This is the call's time, or what is left of it after its wait.
  double traced_s = 0;         // The profiler may have lengthened this part of those two.
  std::int32_t first_task = 0;
  std::int32_t tasks = 0;
  std::vector<std::int32_t> awaited;  // It returns after these tasks.
  std::int32_t sync = -1;             // This is its place among the graph's `syncs`, if it is part of one.

  void scale(double factor) {
    before_s *= factor;
    own_s *= factor;
    traced_s *= factor;
  }
  [[nodiscard]] bool is_in_model() const { return phase == Phase::forward || phase == Phase::backward; }
  [[nodiscard]] bool is_in_input() const { return phase && reported_as(*phase) == Phase::input; }
};

struct Graph {
  std::vector<HostCall> calls;
  std::vector<DeviceTask> tasks;
  std::vector<std::string> syncs;     // These name the places where the host waits, such as "item@other".
  std::vector<double> busy_until_s;   // Earlier work holds each stream until then.
  std::size_t first_steady_call = 0;  // The calls from here on are repeated for the steady state.
  std::int64_t steady_steps = 1;
  double measured_step_s = 0;
  double unexplained_s = 0;    // In each step, tasks start this much later than anything in the trace explains.
  double shortest_step_s = 0;  // The loader's workers deliver no faster.

  const GpuModel* gpu = nullptr;
  std::string optimizer;  // It is empty if it is unknown.
  bool has_fused_optimizer = false;
  bool has_shapes = false;
  std::optional<double> batch_size;

  [[nodiscard]] std::span<DeviceTask> tasks_of(const HostCall& call) {
    return std::span(tasks).subspan(static_cast<std::size_t>(call.first_task), static_cast<std::size_t>(call.tasks));
  }
};

// Returns the graph of the busiest GPU, or nothing if no whole step launched any work.
std::optional<Graph> build_graph(StepTrace traced);

}  // namespace stallwatch::replay
