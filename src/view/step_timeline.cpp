#include "view/step_timeline.hpp"

#include <format>
#include <ranges>

#include "timeline/device/host_index.hpp"
#include "view/resources.hpp"

namespace stallwatch {
namespace {

struct TimelineBar {
  std::tuple<bool, std::int64_t, int> lane;  // This says whether it is a GPU's, its thread or stream, and its depth.
  TracedTime time;
  NameId name = kNoName;
  const char* kind = "";
};

std::vector<TimelineBar> collect_bars(Trace& trace, TracedTime step) {
  constexpr int kDeepest = 7;
  const HostIndex host(trace);
  std::vector<TimelineBar> bars;
  for (const HostScope& scope : trace.scopes) {
    if (step.overlap(scope.begin, scope.end) == 0 || scope.kind == ScopeKind::starved) continue;
    int depth = 0;
    for (const HostScope* outer = host.around(scope); outer != nullptr && depth <= kDeepest;
         outer = host.around(*outer))
      ++depth;
    const char* kind = scope.kind == ScopeKind::module  ? "module"
                       : scope.kind == ScopeKind::range ? "range"
                                                        : "operator";
    if (depth <= kDeepest)
      bars.push_back({{false, scope.thread, depth},
                      {std::max(scope.begin, step.begin), std::min(scope.end, step.end)},
                      scope.name,
                      kind});
  }
  for (const WorkRecord& work : trace.work) {
    const CallRecord* call = host.launch_of(work);
    const char* kind = work.work == Work::kernel ? "kernel" : work.work == Work::communication ? "collective" : "copy";
    if (call != nullptr && step.holds(call->begin))
      bars.push_back({{true, work.stream, work.device}, {work.begin, work.end}, work.name, kind});
  }
  return bars;
}

}  // namespace

Json describe_step_timeline(StepTrace traced) {
  constexpr std::size_t kMostBars = 6000;
  constexpr std::size_t kLongestName = 100;
  const auto& edges = traced.trace.step_edges;
  const std::size_t middle = edges.size() / 2;
  const TracedTime step = edges.size() > 1 ? TracedTime{edges[middle - 1], edges[middle]} : whole_steps(traced.trace);
  std::vector<TimelineBar> bars = collect_bars(traced.trace, step);
  // Gaps between kernels are what the GPU's lanes are for, so kernels are kept first.
  std::ranges::stable_sort(bars, std::greater{}, [](const TimelineBar& bar) {
    return std::pair{std::get<0>(bar.lane), bar.time.end - bar.time.begin};
  });
  const auto kernels = std::ranges::count_if(bars, [](const TimelineBar& bar) { return std::get<0>(bar.lane); });
  if (std::cmp_greater(kernels, kMostBars)) bars.erase(bars.begin() + kMostBars, bars.begin() + kernels);
  bars.resize(std::min(bars.size(), std::min<std::size_t>(kernels, kMostBars) + (kMostBars / 2)));
  std::ranges::stable_sort(bars, {}, &TimelineBar::lane);
  const auto in_ms = [](Nanos time) { return static_cast<double>(time) / kMillisecond; };
  Json lanes = Json::array();
  Nanos end = step.end;
  for (const auto lane :
       bars | std::views::chunk_by([](const TimelineBar& a, const TimelineBar& b) { return a.lane == b.lane; })) {
    const auto [is_gpu, number, depth] = lane.front().lane;
    Json rows = Json::array();
    for (const TimelineBar& bar : lane) {
      const std::string& name = traced.names[bar.name];
      rows.push_back({in_ms(bar.time.begin - step.begin), in_ms(bar.time.end - bar.time.begin),
                      (std::string_view(bar.kind) == "kernel" ? shorten_kernel(name) : name).substr(0, kLongestName),
                      bar.kind});
      end = std::max(end, bar.time.end);
    }
    lanes.push_back({{"name", is_gpu       ? std::format("GPU stream {}", number)
                              : depth == 0 ? std::format("thread {}", number)
                                           : ""},
                     {"bars", std::move(rows)}});
  }
  return {{"length_ms", in_ms(end - step.begin)}, {"lanes", std::move(lanes)}};
}

}  // namespace stallwatch
