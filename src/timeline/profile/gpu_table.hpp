// The peak speeds of GPUs, from their makers' data sheets.
#pragma once

#include <optional>
#include <string_view>

#include "timeline/profile/profile.hpp"

namespace stallwatch {

// FLOPs are dense, with 32-bit accumulation. A precision that the GPU has no units for has 0.
struct GpuModel {
  std::string_view words;  // A device's name must hold all of these.
  double fp32_tflops;
  double tf32_tflops;
  double half_tflops;
  double fp8_tflops;
  double memory_gb_per_s;
  int pcie_generation;

  [[nodiscard]] std::optional<double> peak_flops_per_s(Precision precision) const;
  [[nodiscard]] double memory_bytes_per_s() const { return memory_gb_per_s * 1e9; }
  // The GPUs before those with TF32 have tensor cores only for fp16.
  [[nodiscard]] bool has_bf16() const { return tf32_tflops > 0 || words.starts_with("mi"); }
};

// Returns null for a device that is not in the table, and for a slice or a variant of one that is.
const GpuModel* find_gpu_model(std::string_view device_name);

}  // namespace stallwatch
