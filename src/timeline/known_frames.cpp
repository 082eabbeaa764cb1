#include "timeline/known_frames.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "timeline/frameworks.hpp"

namespace stallwatch {
namespace {

struct KnownFrame {
  std::string_view name;
  std::string_view file;      // This matches the end of the frame's path.
  std::string_view function;  // An empty name matches any function in the file.
};

// A frame belongs here only if all the time inside it is of that kind. One that wraps the job's own work does not.
constexpr auto kKnownFrames = std::to_array<KnownFrame>({
    {known_frame::kAnomalyDetection, "/torch/fx/traceback.py", "format_stack"},
    {known_frame::kTracer, "/bdb.py", "trace_dispatch"},
    {known_frame::kTracer, "/trace.py", "localtrace_count"},
    {known_frame::kTracer, "/trace.py", "localtrace_trace"},
    {known_frame::kTracer, "/coverage/pytracer.py", "_trace"},
    {known_frame::kTracer, "/pysnooper/tracer.py", "trace"},
    {known_frame::kTracer, "/memory_profiler.py", "trace_memory_usage"},
    {known_frame::kTracemalloc, "/tracemalloc.py", ""},
    {known_frame::kTorchProfiler, "/torch/profiler/profiler.py", ""},
    {known_frame::kTorchProfiler, "/torch/autograd/profiler_util.py", ""},
    {known_frame::kLightningProfiler, "/profilers/advanced.py", ""},
    {known_frame::kLightningProfiler, "/profilers/pytorch.py", ""},
    {known_frame::kOverflowCheck, "/transformers/debug_utils.py", "forward_hook"},
    {known_frame::kCompiling, "/torch/_dynamo/convert_frame.py", "_compile"},
    {known_frame::kCompiling, "/jax/_src/compiler.py", ""},
    {known_frame::kRecomputing, "/torch/utils/checkpoint.py", "recompute_fn"},
    {known_frame::kEagerAttention, ".py", "eager_attention_forward"},
    {known_frame::kSkippingBatches, "/stateful_dataloader/stateful_dataloader.py", "load_state_dict"},
    {known_frame::kEmptyCache, "/torch/cuda/memory.py", "empty_cache"},
    {known_frame::kEmptyCache, "/torch/accelerator/memory.py", "empty_cache"},
    {known_frame::kEmptyCache, "/accelerate/utils/memory.py", "clear_device_cache"},
    {known_frame::kSaving, "/torch/serialization.py", "save"},
    {known_frame::kPickling, "/multiprocessing/reduction.py", "dumps"},
    {known_frame::kPickling, "/cloudpickle/cloudpickle.py", "dump"},
    {known_frame::kPickling, "/dill/_dill.py", "dump"},
    {known_frame::kPickling, "/loky/backend/reduction.py", "dumps"},
    {known_frame::kLogging, "/logging/__init__.py", "_log"},
    {known_frame::kLogging, "/transformers/trainer_callback.py", "on_log"},
    {known_frame::kLogging, "/logger_connector/logger_connector.py", "log_metrics"},
    {known_frame::kLogging, "/accelerate/accelerator.py", "log"},
    {known_frame::kLogging, "/tensorboard/writer.py", ""},
    {known_frame::kLogging, "/wandb/sdk/wandb_run.py", "log"},
});

}  // namespace

std::string_view find_known_frame(const Stack& stack) {
  for (const Frame& frame : stack | std::views::reverse) {
    const auto* known = std::ranges::find_if(kKnownFrames, [&](const KnownFrame& row) {
      return (row.function.empty() ? frame.function != "<module>" : frame.function == row.function) &&
             frame.file.ends_with(row.file);
    });
    if (known != kKnownFrames.end()) return known->name;
  }
  constexpr std::string_view kInstalled = "-packages/";
  for (const Frame& frame : stack) {
    const std::size_t at = frame.file.rfind(kInstalled);
    const std::string_view inside =
        at != std::string::npos ? std::string_view(frame.file).substr(at + kInstalled.size()) : "";
    const auto* known = std::ranges::find(kFrameworks, inside.substr(0, inside.find('/')), &KnownFramework::module);
    if (known != kFrameworks.end()) return known->seen.empty() ? known->module : "";
  }
  return {};
}

}  // namespace stallwatch
