// Recognizes library frames that identify what a sample's time was spent on, whichever user line called them.
#pragma once

#include <string_view>

#include "base/frame.hpp"

namespace stallwatch {

// These are the values of `LineTotals::known_frame`. They are stored in run files, so they are never renamed.
namespace known_frame {
inline constexpr std::string_view kAnomalyDetection = "anomaly_detection";
inline constexpr std::string_view kTracer = "tracer";
inline constexpr std::string_view kTracemalloc = "tracemalloc";
inline constexpr std::string_view kTorchProfiler = "torch_profiler";
inline constexpr std::string_view kLightningProfiler = "lightning_profiler";
inline constexpr std::string_view kOverflowCheck = "overflow_check";
inline constexpr std::string_view kCompiling = "compiling";
inline constexpr std::string_view kRecomputing = "recomputing";
inline constexpr std::string_view kEagerAttention = "eager_attention";
inline constexpr std::string_view kSkippingBatches = "skipping_batches";
inline constexpr std::string_view kEmptyCache = "empty_cache";
inline constexpr std::string_view kSaving = "saving";
inline constexpr std::string_view kPickling = "pickling";
inline constexpr std::string_view kLogging = "logging";
}  // namespace known_frame

// Returns the name of the outermost known frame, or nothing. The outermost wins because a compiler also pickles and
// logs.
std::string_view find_known_frame(const Stack& stack);

}  // namespace stallwatch
