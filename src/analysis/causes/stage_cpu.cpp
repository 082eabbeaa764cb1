// The limiting stage computes.
#include <algorithm>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

namespace {

// The model that takes most of the stage's time, if no other stage calls one.
const RangeTotals* main_call(const Limit& limit) {
  const auto callers =
      std::ranges::count_if(limit.steady.stages, [](const StageTotals& stage) { return stage.calls > 0; });
  if (limit.totals.calls == 0 || callers > 1) return nullptr;
  const auto call = std::ranges::max_element(
      limit.steady.ranges, {}, [](const RangeTotals& range) { return range.is_call != 0 ? range.total_ns : 0; });
  return call != limit.steady.ranges.end() && call->total_ns * 2 > limit.totals.alive_ns ? &*call : nullptr;
}

std::string remedy(const Limit& limit, bool runs_a_model, bool has_spare_cores) {
  const std::string& name = limit.stage.name;
  if (runs_a_model) {
    return has_spare_cores
               ? "Give the model more threads (torch.set_num_threads, or intra_op_num_threads in ONNX Runtime) or "
                 "larger "
                 "batches, or use a smaller one."
               : "To go faster, use a smaller or quantized model, less padding, more cores or an accelerator.";
  }
  if (!has_spare_cores) return std::format("To go faster, make {} cheaper or use more cores.", name);
  if (limit.stage.gil_share > 0.5)
    return std::format("Make {} cheaper, or run it in several processes: it holds the GIL, so threads will not help.",
                       name);
  return std::format("Make {} cheaper, or spread its work over more threads or processes.", name);
}

}  // namespace

std::optional<Diagnosis> diagnose_stage_cpu(const Limit& limit) {
  const StageReport& stage = limit.stage;
  const double busiest = stage.sampled ? ratio(limit.totals.busiest_ns, limit.steady.covered_ns) : 0;
  const double computing =
      std::min(std::max(stage.time.computing + stage.time.core_wait + stage.time.gil, busiest), 1.0);
  if (computing < stage.time.outside && busiest < 0.5) return std::nullopt;

  const RangeTotals* call = main_call(limit);
  const auto cores = limit.cores();
  const bool has_spare_cores = !limit.fills_the_cores();
  const bool is_alone = limit.runner_up() == nullptr;
  return Diagnosis{.cause = "stage_cpu",
                   .target = stage.name,
                   .summary = std::format("{} sets the pace: it is busy computing{}.", stage.name,
                                          call != nullptr ? " in " + call->name : ""),
                   .evidence = std::format("{}It computed for {} of the time, on {:.1f}{} cores.",
                                           limit.queue_evidence(), format_percent(computing), stage.cores_used,
                                           cores ? std::format(" of {:.3g}", *cores) : ""),
                   .remedy = remedy(limit, call != nullptr, has_spare_cores),
                   // Nothing shows that the work of a lone stage could be shared out.
                   .lost_share = is_alone || !has_spare_cores ? 0 : limit.room_to_gain()};
}

}  // namespace stallwatch
