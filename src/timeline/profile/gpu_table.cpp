#include "timeline/profile/gpu_table.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace stallwatch {
namespace {

// The first row that fits is taken, so a variant comes before its plain name.
constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"gb200", 80, 1250, 2500, 5000, 8000, 5},
    {"b200", 75, 1125, 2250, 4500, 7700, 5},
    {"gh200", 67, 494.5, 989.5, 1979, 4000, 5},
    {"h200 nvl", 60, 417.5, 835.5, 1670.5, 4800, 5},
    {"h200", 67, 494.5, 989.5, 1979, 4800, 5},
    {"h100 nvl", 60, 417.5, 835.5, 1670.5, 3900, 5},
    {"h100 pcie", 51.2, 378, 756, 1513, 2000, 5},
    {"h100", 67, 494.5, 989.5, 1979, 3350, 5},
    {"a100 80gb pcie", 19.5, 156, 312, 0, 1935, 4},
    {"a100 80gb", 19.5, 156, 312, 0, 2039, 4},
    {"a100", 19.5, 156, 312, 0, 1555, 4},
    {"l40s", 91.6, 183, 362, 733, 864, 4},
    {"l40", 90.5, 90.5, 181, 362, 864, 4},
    {"l4", 30.3, 60, 121, 242.5, 300, 4},
    {"a40", 37.4, 74.8, 149.7, 0, 696, 4},
    {"a30", 10.3, 82, 165, 0, 933, 4},
    {"a10g", 35, 35, 70, 0, 600, 4},
    {"a10", 31.2, 62.5, 125, 0, 600, 4},
    {"rtx a6000", 38.7, 77.4, 154.8, 0, 768, 4},
    {"rtx 6000 ada", 91.1, 182.1, 364.2, 728.5, 960, 4},
    {"v100 pcie", 14, 0, 112, 0, 900, 3},
    {"v100", 15.7, 0, 125, 0, 900, 3},
    {"t4", 8.1, 0, 65, 0, 320, 3},
    {"rtx 5090", 104.8, 104.8, 209.5, 419, 1792, 5},
    {"rtx 5080", 56.3, 56.3, 112.6, 225.1, 960, 5},
    {"rtx 4090", 82.6, 82.6, 165.2, 330.3, 1008, 4},
    {"rtx 4080", 48.7, 48.7, 97.5, 194.9, 717, 4},
    {"rtx 3090", 35.6, 35.6, 71, 0, 936, 4},
    {"rtx 3080", 29.8, 29.8, 59.5, 0, 760, 4},
    {"rtx 3060", 12.7, 12.7, 25.5, 0, 360, 4},
    {"mi325x", 163.4, 653.7, 1307.4, 2614.9, 6000, 5},
    {"mi300x", 163.4, 653.7, 1307.4, 2614.9, 5300, 5},
    {"mi210", 45.3, 0, 181, 0, 1638, 4},
});

// Each of these words makes it another chip, or a part of one.
constexpr std::array<std::string_view, 6> kVariants{"mig", "laptop", "ti", "super", "d", "grid"};

}  // namespace

std::optional<double> GpuModel::peak_flops_per_s(Precision precision) const {
  const double tflops = precision == Precision::fp32                 ? fp32_tflops
                        : precision == Precision::tf32               ? tf32_tflops
                        : precision == Precision::fp16               ? half_tflops
                        : precision == Precision::bf16 && has_bf16() ? half_tflops
                        : precision == Precision::fp8                ? fp8_tflops
                                                                     : 0;
  return tflops > 0 ? std::optional(tflops * 1e12) : std::nullopt;
}

const GpuModel* find_gpu_model(std::string_view device_name) {
  const std::string lower = lowercase(device_name);
  const auto words = split(lower, " -_");
  const auto is_in_name = [&](std::string_view word) { return std::ranges::contains(words, word); };
  const auto* model = std::ranges::find_if(
      kGpuModels, [&](const GpuModel& each) { return std::ranges::all_of(split(each.words, " "), is_in_name); });
  return model == kGpuModels.end() || std::ranges::any_of(kVariants, is_in_name) ? nullptr : model;
}

}  // namespace stallwatch
