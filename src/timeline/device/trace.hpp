// Holds a period in which all of a process's device work is known, with what its threads were doing, and sums it up.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "timeline/device/device_totals.hpp"
#include "timeline/device/slice.hpp"
#include "timeline/names.hpp"

namespace stallwatch {

enum class ScopeKind : std::uint8_t { range, operation, starved, module };

struct HostScope {
  Nanos begin = 0;
  Nanos end = 0;
  NameId name = kNoName;
  std::int32_t thread = 0;
  ScopeKind kind{};
  std::uint32_t inputs = 0;    // This is 1 more than a place in the trace's `inputs`, or 0 if they were not recorded.
  std::int32_t sequence = -1;  // Autograd gives an operator and its backward node the same number.
};

struct PhaseStart {
  Nanos time = 0;
  Phase phase{};
};

// Only `phases` and `step_edges` need be in order.
struct Trace {
  std::vector<WorkRecord> work;
  std::vector<CallRecord> calls;
  std::vector<HostScope> scopes;
  std::vector<PhaseStart> phases;
  std::int32_t loop_thread = 0;     // The phases are those of this thread.
  std::vector<Nanos> step_edges;    // These are the start of the first whole step, and the end of each.
  std::vector<std::string> inputs;  // These are distinct, in the form that profile/shapes.hpp describes.

  [[nodiscard]] std::string_view inputs_of(const HostScope& scope) const {
    return scope.inputs > 0 && scope.inputs <= inputs.size() ? inputs[scope.inputs - 1] : std::string_view();
  }

  // Calls `use` on each list whose items have a begin and an end.
  void for_each_list(const auto& use) {
    use(work);
    use(calls);
    use(scopes);
  }
};

struct TracedTime {
  Nanos begin = 0;
  Nanos end = 0;

  [[nodiscard]] bool holds(Nanos time) const { return time >= begin && time < end; }
  [[nodiscard]] Nanos overlap(Nanos from, Nanos to) const {
    return std::max<Nanos>(std::min(to, end) - std::max(from, begin), 0);
  }
};

// Returns the host's time from the first whole step to the last, or all of it if the trace marks no step.
TracedTime whole_steps(const Trace& trace);

// Whether a copy's name says that the host's memory is not pinned. ROCm calls such memory "Host".
inline bool is_pageable(std::string_view copy) { return copy.contains("Pageable") || copy.contains("(Host"); }

// Gives the kernels that exchange data between GPUs the kind `communication`.
void mark_collectives(Trace& trace, const Names& names);

struct TraceTotals {
  std::vector<DeviceTotals> devices;  // These rows and those of `work` have no rank, UUID or name yet.
  std::vector<WorkTotals> work;
  std::vector<Slice> ranges;  // Each covers the device work that one host range launched.
  std::vector<Slice> waits;   // The host was blocked during these. Their names are in kDeviceWaits.
};

// Sorts the trace, and marks the kernels that communicate.
TraceTotals sum_up(Trace& trace, Names& names);

}  // namespace stallwatch
