// The GPU is the bottleneck. Its fixes are what was seen that often helps.
#include "analysis/rules/rules.hpp"
#include "base/text.hpp"
#include "timeline/profile/gpu_table.hpp"

namespace stallwatch {
namespace {

// Returns the share of the kernels' time in those whose name or operator holds any of the words.
double share_named(const Totals& totals, std::initializer_list<std::string_view> words) {
  Nanos all = 0;
  Nanos named = 0;
  for (const WorkTotals& row : totals.work) {
    if (row.work != Work::kernel) continue;
    const std::string text = lowercase(row.name + ' ' + row.inside);
    all += row.total_ns;
    named += std::ranges::any_of(words, [&](std::string_view word) { return text.contains(word); }) ? row.total_ns : 0;
  }
  return ratio(named, all);
}

bool computes_in_32_bits(const RunSummary& run, const Totals& totals) {
  if (totals.work.empty()) return current_value(run, Setting::precision) == "float32";
  return share_named(totals, {"sgemm", "scudnn", "tf32", "f32f32_f32f32"}) > 0.1 &&
         share_named(totals, {"f16", "fp16", "half", "bfloat", "h884", "h1688", "hgemm"}) < 0.05;
}

bool attends_eagerly(const RunSummary& run, const Totals& totals) {
  if (const auto attention = current_value(run, Setting::attention)) return attention == "eager";
  return share_named(totals, {"softmax"}) > 0.02 && share_named(totals, {"aten::bmm", "aten::baddbmm"}) > 0.02 &&
         share_named(totals, {"flash", "fmha", "sdpa", "attention"}) == 0;
}

}  // namespace

Finding judge_busy_gpu(const Facts& facts, const DeviceView& device) {
  const RunSummary& run = facts.measured.run;
  GpuBound bound;
  Figure fullest;
  for (const GpuTotals& gpu : facts.whole.gpus) {
    if (gpu.is_surely_ours == 0) continue;
    bound.unused_gpus = std::max(bound.unused_gpus, gpu.unused_gpus);
    if (gpu.peak_vram_kib && gpu.total_vram_kib)
      fullest = std::max(fullest, Figure(ratio(*gpu.peak_vram_kib, *gpu.total_vram_kib)));
  }
  Finding finding{.cause = Cause::device,
                  .target = "gpu",
                  .share = device.shares.busy,
                  .evidence = bound,
                  .fixes = replayed_fixes(facts),
                  .confidence = device.is_sure && device.shares.busy >= 0.7 ? Confidence::high : Confidence::low};
  const auto suggest_if = [&](bool applies, Setting setting, const char* value) {
    if (applies) finding.fixes.push_back(untested_fix(facts, setting, value));
  };
  const auto& profile = facts.measured.profile;
  const bool knows_precision = profile && profile->precision != Precision::unknown;
  const GpuModel* gpu = profile ? find_gpu_model(profile->device.value_or("")) : nullptr;
  suggest_if((knows_precision ? profile->precision == Precision::fp32 || profile->precision == Precision::tf32
                              : computes_in_32_bits(run, device.totals)) &&
                 (gpu == nullptr || gpu->has_bf16()),
             Setting::precision, "bf16");
  suggest_if(profile && profile->is_of_gpu && may_fuse_optimizer(facts), Setting::optimizer, "fused");
  suggest_if(facts.run.profile && facts.run.profile->facts.pageable_upload_ns > 0, Setting::pin_memory, kOn);
  suggest_if(attends_eagerly(run, device.totals), Setting::attention, "sdpa");
  // Runs of release 0.1.0 do not say how much of their padding could be trimmed.
  const auto padding_pct =
      find_value(run.settings, "trimmable_pct").or_else([&] { return find_value(run.settings, "padding_pct"); });
  suggest_if(parse_integer(padding_pct.value_or("")) >= 20, Setting::trim_padding, kOn);
  suggest_if(current_value(run, Setting::gradient_checkpointing) == kOn && fullest && *fullest < 0.6,
             Setting::gradient_checkpointing, kOff);
  return finding;
}

}  // namespace stallwatch
