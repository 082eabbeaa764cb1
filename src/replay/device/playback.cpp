#include "replay/device/playback.hpp"

namespace stallwatch::replay {
namespace {

class GraphPlayer {
 public:
  explicit GraphPlayer(const Graph& graph)
      : graph_(graph), free_at_(graph.busy_until_s.size()), ended_at_(graph.tasks.size()) {}

  void hold_streams_for_earlier_work() { free_at_ = graph_.busy_until_s; }

  void play(const HostCall& call) {
    now_s += call.before_s;
    for (std::int32_t number = call.first_task; number < call.first_task + call.tasks; ++number) {
      const DeviceTask& task = graph_.tasks[static_cast<std::size_t>(number)];
      double& free_at = free_at_[static_cast<std::size_t>(task.stream)];
      const double follows = task.after == kNoTask ? free_at : std::max(free_at, end_of(task.after));
      const double begin = std::max(now_s + task.latency_s, follows + task.gap_s);
      first_begin_s = std::min(first_begin_s, begin);
      ended_at_[static_cast<std::size_t>(number)] = free_at = begin + task.duration_s;
      last_end_s = std::max(last_end_s, free_at);
    }
    for (const std::int32_t task : call.awaited) now_s = std::max(now_s, end_of(task));
    // A wait before the trace's first launch is for the work of the step before.
    if (call.kind == HostCall::Kind::sync && call.first_task == 0) now_s = std::max(now_s, std::ranges::max(free_at_));
    now_s += call.own_s;
  }

  double now_s = 0;
  double first_begin_s = HUGE_VAL;
  double last_end_s = 0;

 private:
  [[nodiscard]] double end_of(std::int32_t task) const { return ended_at_[static_cast<std::size_t>(task)]; }

  const Graph& graph_;
  std::vector<double> free_at_;
  std::vector<double> ended_at_;
};

}  // namespace

SteadyStep play_steadily(const Graph& graph) {
  constexpr int kPasses = 3;
  std::vector<HostCall> calls(graph.calls.begin() + static_cast<std::ptrdiff_t>(graph.first_steady_call),
                              graph.calls.end());
  // A wait at the start of the first step is for the end of the last, when the steps are repeated.
  const std::int32_t first_task = calls.front().first_task;
  for (HostCall& call : calls) {
    for (std::int32_t& task : call.awaited) {
      if (task < first_task) task = std::max(static_cast<std::int32_t>(graph.tasks.size()) - (first_task - task), 0);
    }
  }
  GraphPlayer player(graph);
  double before_last_pass_s = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    before_last_pass_s = std::max(player.now_s, player.last_end_s);
    for (const HostCall& call : calls) player.play(call);
  }
  const auto steps = static_cast<double>(graph.steady_steps);
  SteadyStep step;
  std::vector<double> busy_s(graph.busy_until_s.size());
  for (const HostCall& call : calls) {
    step.host_s += (call.before_s + call.own_s) / steps;
    step.input_s += call.is_in_input() ? call.before_s / steps : 0;
  }
  for (const DeviceTask& task : std::span(graph.tasks).subspan(static_cast<std::size_t>(first_task)))
    busy_s[static_cast<std::size_t>(task.stream)] += task.duration_s / steps;
  step.device_s = std::ranges::max(busy_s);
  step.time_s = std::max(
      {(std::max(player.now_s, player.last_end_s) - before_last_pass_s) / steps, step.host_s, graph.shortest_step_s});
  return step;
}

double play_as_recorded(const Graph& graph) {
  GraphPlayer player(graph);
  player.hold_streams_for_earlier_work();
  std::vector<double> ends_s;
  for (const HostCall& call : graph.calls) {
    player.play(call);
    if (call.kind == HostCall::Kind::step_end) ends_s.push_back(player.last_end_s);
  }
  return ends_s.size() == 1 ? player.last_end_s - player.first_begin_s
                            : (ends_s.back() - ends_s.front()) / static_cast<double>(ends_s.size() - 1);
}

}  // namespace stallwatch::replay
