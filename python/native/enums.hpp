// The enumerations that only the extension and its Python hooks share. enums.cpp gives Python their numbers.
#pragma once

#include <cstdint>

namespace stallwatch::native {

// What a call did to an asyncio.Queue.
enum class Happening : std::uint8_t { offered, asked, put, got };

// A standard function that runs one of the job's.
enum class Runner : std::uint8_t { none, of_pool_chunk, of_executor_chunk, in_context };

}  // namespace stallwatch::native
