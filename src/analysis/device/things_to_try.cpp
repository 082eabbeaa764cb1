#include <algorithm>
#include <format>

#include "analysis/device/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// Of the kernels' time, that of those whose name or operator holds any of the words.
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

bool computes_in_32_bits(const std::string& precision, const Totals& totals) {
  if (totals.work.empty()) return precision == "float32";
  return share_named(totals, {"sgemm", "scudnn", "tf32", "f32f32_f32f32"}) > 0.1 &&
         share_named(totals, {"f16", "fp16", "half", "bfloat", "h884", "h1688", "hgemm"}) < 0.05;
}

bool attends_eagerly(const std::string& attention, const Totals& totals) {
  if (!attention.empty()) return attention == "eager";
  return share_named(totals, {"softmax"}) > 0.02 && share_named(totals, {"aten::bmm", "aten::baddbmm"}) > 0.02 &&
         share_named(totals, {"flash", "fmha", "sdpa", "attention"}) == 0;
}

}  // namespace

std::vector<std::string> find_things_to_try(const DeviceView& view, const Report& report, const Totals& whole) {
  const auto setting = [&](const char* name) { return find_value(report.run.settings, name).value_or(""); };
  std::vector<std::string> things;
  if (computes_in_32_bits(setting("precision"), view.totals))
    things.emplace_back("it computes in 32-bit floats: try bf16 autocast");
  if (attends_eagerly(setting("attention"), view.totals))
    things.emplace_back("attention is eager: try sdpa or flash attention");
  if (parse_integer(setting("padding_pct")) >= 20)
    things.push_back(std::format("{}% of the tokens are padding: pack or batch by length", setting("padding_pct")));
  std::int64_t unused = 0;
  Figure fullest;
  for (const GpuTotals& gpu : whole.gpus) {
    if (gpu.is_surely_ours == 0) continue;
    unused = std::max(unused, gpu.unused_gpus);
    if (gpu.peak_vram_kib && gpu.total_vram_kib)
      fullest = std::max(fullest, Figure(ratio(*gpu.peak_vram_kib, *gpu.total_vram_kib)));
  }
  if (setting("gradient_checkpointing") == "true" && fullest && *fullest < 0.6)
    things.push_back(
        std::format("gradient checkpointing is on with {} of VRAM free: try it off", format_percent(1 - *fullest)));
  if (unused > 0)
    things.push_back(unused == 1 ? "another GPU stands unused" : std::format("{} other GPUs stand unused", unused));
  return things;
}

}  // namespace stallwatch
