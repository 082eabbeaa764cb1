// Uses the C++ header for memory, and prints what it gives.
#include <stallwatch/memory.hpp>

#include <cstdio>
#include <vector>

int main() {
  namespace memory = stallwatch::memory;
  const memory::Device gpu{.name = "NVIDIA Test GPU", .total_mib = 16384};
  const memory::Snapshot before{.ram_mib = 100, .vram = memory::Vram{.mib = 500}, .device = gpu};
  const memory::Snapshot after{.ram_mib = 200, .vram = memory::Vram{.mib = 1000}, .device = gpu};
  (after - before).print("alloc");
  (memory::Snapshot{.ram_mib = 70} - before).print("free");
  memory::print("model_load", before, after);

  memory::Region region("spike");
  {
    std::vector<char> block(100 << 20, 1);
    asm volatile("" : : "r"(block.data()) : "memory");
  }
  const memory::RegionResult result = region.end();
  std::printf("%.0f %.0f\n", *result.delta().ram_mib, *result.ram_peak_mib - *result.before.ram_mib);
}
