// What a report says of memory and GPUs, in a few lines each.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

// Each is empty where there is nothing to say.
// Turns "void at::native::reduce_kernel<512, ...>(...)" into "reduce_kernel".
std::string shorten_kernel(const std::string& signature);

std::string describe_memory(const MemoryReport& memory);
std::string describe_regions(const MemoryReport& memory);
// Returns "RAM", "/dev/shm" or the like.
std::string name_memory(const MemoryTotals& row);
std::string describe_last_moments(const MemoryReport& memory);
Lines describe_gpus(const std::vector<GpuReport>& gpus);
// Those of NVTX, and any that has a side on a device.
// Unless `wants_all`, only the first few, and only if they are NVTX's or have a side on a GPU.
Lines describe_ranges(const Report& report, bool wants_all = false);
Lines describe_kernels(const std::vector<WorkReport>& kernels, std::size_t width);

}  // namespace stallwatch
