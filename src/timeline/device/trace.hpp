// A stretch in which all of a process's work on its devices is known, with what its threads were doing.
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
  std::int32_t loop_thread = 0;  // that the phases are of

  // Of those whose items begin and end.
  void for_each_list(const auto& use) {
    use(work);
    use(calls);
    use(scopes);
  }
};

struct TraceTotals {
  std::vector<DeviceTotals> devices;  // with no rank, UUID or name yet, as the next
  std::vector<WorkTotals> work;
  std::vector<Slice> ranges;  // each range's side on a device: from the start of what it launched to the end
  std::vector<Slice> waits;   // where the host was blocked, named in kDeviceWaits
};

// Sorts the trace, and marks the kernels that communicate.
TraceTotals sum_up(Trace& trace, Names& names);

}  // namespace stallwatch
