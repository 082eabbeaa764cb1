// Reads a trace of PyTorch's profiler, keeping a few dozen bytes of each event.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "timeline/device/trace.hpp"

namespace stallwatch {

// Our own profiles have an instant of this name at the start of their first step and at the end of each.
inline constexpr std::string_view kStepEdge = "stallwatch::step";

struct TorchTrace {
  Trace trace;  // It has the file's own times, and no phases yet.
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> ranks;
  std::string host;
  Nanos base_time_ns = 0;
  std::map<std::int64_t, std::string> device_names;
  std::int64_t peak_allocated_bytes = 0;
  std::int64_t peak_reserved_bytes = 0;
  std::int64_t events = 0;
  std::int64_t unreadable_events = 0;
  // This counts the events that were skipped, by category. They may be the work of an unsupported accelerator.
  std::map<std::string, std::int64_t> unknown_categories;
  // This says where and why reading stopped early, and is empty if it did not.
  std::string fault;

  // Returns the name of the GPU that worked, or "". ROCm numbers its GPUs differently in the header and in the events.
  [[nodiscard]] std::string device_name() const {
    if (trace.work.empty() || device_names.empty()) return "";
    const auto named = device_names.find(trace.work.front().device);
    return (named != device_names.end() ? named : device_names.begin())->second;
  }
  [[nodiscard]] bool empty() const { return trace.work.empty() && trace.calls.empty() && trace.scopes.empty(); }
};

// `progress` gets the bytes unpacked so far. Throws bad_input if the file cannot be opened.
TorchTrace read_torch_trace(const std::filesystem::path& path, Names& names,
                            const std::function<void(std::size_t)>& progress);

}  // namespace stallwatch
