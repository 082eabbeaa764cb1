#include "analysis/facts/samples.hpp"

#include <algorithm>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

double share_on_core(const StageTotals& stage, Activity activity) {
  const Nanos on_core_ns = stage.seen(Activity::python) + stage.seen(Activity::native);
  return on_core_ns >= kShortestJudged ? ratio(stage.seen(activity), on_core_ns) : 0;
}

}  // namespace

double known_share(const Totals& stretch, const std::string& stage, std::string_view frame) {
  constexpr std::int64_t kFewestSamples = 4;
  Nanos all_ns = 0;
  Nanos inside_ns = 0;
  std::int64_t samples = 0;
  for (const LineTotals& row : std::ranges::equal_range(stretch.lines, stage, {}, &LineTotals::stage)) {
    all_ns += row.weight_ns;
    if (frame.empty() || row.known_frame != frame) continue;
    inside_ns += row.weight_ns;
    samples += row.samples;
  }
  return samples >= kFewestSamples ? ratio(inside_ns, all_ns) : 0;
}

double python_share(const StageTotals& stage) { return share_on_core(stage, Activity::python); }
double native_share(const StageTotals& stage) { return share_on_core(stage, Activity::native); }

}  // namespace stallwatch
