// What the GPU sources export for stallwatch's own hooks. This may change in any release.
#pragma once

#include <stallwatch/stallwatch.h>

#include "events/device.hpp"

extern "C" {

// The next six are for the training loop's thread alone. None waits for the device.
// Times the phases from now on, on this stream of the current context. False if there is no such context.
STALLWATCH_API bool stallwatch_hook_time_stream(void* stream) noexcept;
STALLWATCH_API void stallwatch_hook_device_phase(stallwatch::Phase next) noexcept;
// A step has ended, so the next change of phase is where the timing of whole steps may start or stop.
STALLWATCH_API void stallwatch_hook_device_step() noexcept;
// The thread has just been blocked until the stream was empty.
STALLWATCH_API void stallwatch_hook_device_blocked(stallwatch::Blocked why, stallwatch::Nanos duration) noexcept;
// Times nothing until it is called with false.
STALLWATCH_API void stallwatch_hook_pause_timing(bool is_paused) noexcept;
// Calls nothing of CUDA's, so a forked child may.
STALLWATCH_API void stallwatch_hook_forget_stream() noexcept;

// Starts to copy a 32-bit float from that device, behind the stream's work, and returns its slot, or null. Call it with
// the GIL held. A slot lasts for the next 8,191 copies.
STALLWATCH_API const std::uint32_t* stallwatch_hook_start_readback(const void* number, int device,
                                                                   void* stream) noexcept;
// Returns false until the number has arrived.
STALLWATCH_API bool stallwatch_hook_finish_readback(const std::uint32_t* slot, float* number) noexcept;

// Returns whether CUPTI can be used, and otherwise writes the reason. `stallwatch doctor` calls this.
STALLWATCH_API bool stallwatch_hook_try_cupti(char* reason, std::size_t room) noexcept;
// Stops tracing for good, because another user of CUPTI is about to start.
STALLWATCH_API void stallwatch_hook_yield_cupti() noexcept;
}
