// What memory regions export for stallwatch's own hooks. This may change in any release.
#pragma once

#include <stallwatch/stallwatch.h>

// While regions are held, their sampling thread does not restart after a fork.
extern "C" STALLWATCH_API void stallwatch_hook_hold_regions(bool is_held) noexcept;
