// Holds a period in which all of a process's device work is known, with what its threads were doing, and sums it up.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "timeline/device/device_totals.hpp"
#include "timeline/device/slice.hpp"
#include "timeline/names.hpp"

namespace stallwatch {

enum class ScopeKind : std::uint8_t { range, operation, starved };

struct HostScope {
  Nanos begin = 0;
  Nanos end = 0;
  NameId name = kNoName;
  std::int32_t thread = 0;
  ScopeKind kind{};
};

struct PhaseStart {
  Nanos time = 0;
  Phase phase{};
};

// Only `phases` need be in order.
struct Trace {
  std::vector<WorkRecord> work;
  std::vector<CallRecord> calls;
  std::vector<HostScope> scopes;
  std::vector<PhaseStart> phases;
  std::int32_t loop_thread = 0;  // The phases are those of this thread.

  // Calls `use` on each list whose items have a begin and an end.
  void for_each_list(const auto& use) {
    use(work);
    use(calls);
    use(scopes);
  }
};

struct TraceTotals {
  std::vector<DeviceTotals> devices;  // These rows and those of `work` have no rank, UUID or name yet.
  std::vector<WorkTotals> work;
  std::vector<Slice> ranges;  // Each covers the device work that one host range launched.
  std::vector<Slice> waits;   // The host was blocked during these. Their names are in kDeviceWaits.
};

// Sorts the trace, and marks the kernels that communicate.
TraceTotals sum_up(Trace& trace, Names& names);

}  // namespace stallwatch
