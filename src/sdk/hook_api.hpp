// What the regions export for stallwatch's own hooks. It may change in any release.
#pragma once

#include <stallwatch/stallwatch.h>

// While they are held, their sampling does not start again after a fork.
extern "C" STALLWATCH_API void stallwatch_hook_hold_regions(bool is_held) noexcept;
