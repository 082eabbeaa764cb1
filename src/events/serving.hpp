// The domains of `timing` events. python/stallwatch/hooks/serving/ sends them.
#pragma once

#include <string_view>

namespace stallwatch {

// Named after the stage that runs the event loop.
inline constexpr std::string_view kLoopLag = "asyncio.lag";
inline constexpr std::string_view kRequestWaiting = "asyncio.request_waiting";
inline constexpr std::string_view kRequestService = "asyncio.request_service";
// Named after the stage that accepts connections, where there is no event loop.
inline constexpr std::string_view kListening = "socketserver.listening";
// Named after the channel. A batch is served once for each of its items, and keeps its consumer busy once.
inline constexpr std::string_view kQueueWaiting = "asyncio.queue_waiting";
inline constexpr std::string_view kQueueService = "asyncio.queue_service";
inline constexpr std::string_view kQueueBusy = "asyncio.queue_busy";

constexpr bool is_of_serving(std::string_view domain) { return domain.starts_with("asyncio.") || domain == kListening; }

}  // namespace stallwatch
