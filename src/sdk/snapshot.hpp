// Reads this process's memory, and compares two readings.
#pragma once

#include <stallwatch/memory.h>

#include <cstdint>

namespace stallwatch::sdk {

stallwatch_snapshot unknown_snapshot();

// common_scope returns the scope in which two snapshots are comparable, and vram_in a snapshot's VRAM in that scope.
stallwatch_vram_scope common_scope(const stallwatch_snapshot& before, const stallwatch_snapshot& after);
std::int64_t vram_in(const stallwatch_snapshot& snapshot, stallwatch_vram_scope scope);

}  // namespace stallwatch::sdk
