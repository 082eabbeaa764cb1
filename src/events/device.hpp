// What a job says about devices and memory. Each struct goes into a ring as data records, followed by its Kind.
//
// Times here are Unix times, which is what vendors' tracers give. The numbers of enumerations are stored in run files.
#pragma once

#include <array>

#include "events/event.hpp"
#include "events/phase.hpp"

namespace stallwatch {

inline constexpr std::int32_t kHost = -1;

// In the arena's table a name in a domain is the domain, this, and the name.
inline constexpr char kDomainSeparator = '\x1f';

// The domain of the places where the host was blocked by a device.
inline constexpr const char* kDeviceWaits = "device_wait";

// One of a range's four records.
struct MarkerRecord {
  static constexpr Kind kKind = Kind::marker;
  std::uint64_t id = 0;
  Nanos time = 0;
  NameId name = kNoName;  // on the host's start
  std::int32_t device = kHost;
  std::uint8_t is_end = 0;
  std::uint8_t has_device_side = 0;
  std::uint8_t source = 0;  // each numbers its ranges by itself
};

enum class Work : std::uint8_t { kernel, upload, download, copy, fill, communication, range };

// What a device did.
struct WorkRecord {
  static constexpr Kind kKind = Kind::device_work;
  Nanos begin = 0;
  Nanos end = 0;
  std::int64_t bytes = 0;
  NameId name = kNoName;
  std::uint32_t correlation = 0;  // with the call that launched it
  std::uint32_t stream = 0;
  std::int16_t device = 0;
  Work work{};
};

// A call into the device's runtime or driver.
struct CallRecord {
  static constexpr Kind kKind = Kind::device_call;
  Nanos begin = 0;
  Nanos end = 0;
  NameId name = kNoName;
  std::uint32_t correlation = 0;
  std::int32_t thread = 0;
};

enum class WindowEdge : std::uint8_t { opens, closes, is_given_up };

// Work and calls come between a window's edges.
struct WindowRecord {
  static constexpr Kind kKind = Kind::device_window;
  Nanos time = 0;
  WindowEdge edge{};
};

// Which device the process means by a number.
struct DeviceRecord {
  static constexpr Kind kKind = Kind::device;
  std::int32_t device = 0;
  NameId uuid = kNoName;
  NameId name = kNoName;
};

enum class Blocked : std::uint8_t { no, for_result, for_upload };

// The stretch between two events that a training loop put into its stream.
struct SegmentRecord {
  static constexpr Kind kKind = Kind::device_segment;
  Nanos device_ns = 0;
  Nanos backlog_ns = 0;  // how long after the host the device came to its end
  Nanos blocked_ns = 0;  // the host's wait for the device that ended it
  std::int32_t device = 0;
  Phase phase{};
  Blocked blocked{};
};

// An amount of memory that is followed over time. The job tells the last two.
enum class MemoryKind : std::uint8_t { ram, pss, shm, process, process_rss, vram, allocated, reserved };

struct MemoryRecord {
  static constexpr Kind kKind = Kind::memory;
  std::int64_t bytes = 0;
  std::int64_t peak_bytes = 0;
  std::int64_t room_bytes = -1;  // -1: not known
  std::int64_t spare_bytes = 0;  // the part of that room which the job has reserved already
  MemoryKind kind{};
};

enum class VramScope : std::uint8_t { none, per_process, device_wide };

constexpr const char* name_of(VramScope scope) {
  return scope == VramScope::per_process ? "per-process" : "device-wide";
}

struct RegionRecord {
  static constexpr Kind kKind = Kind::region;
  std::int64_t ram_delta = 0;  // in bytes, as the rest are
  std::int64_t ram_peak = 0;
  std::int64_t vram_delta = 0;
  std::int64_t vram_peak = 0;
  NameId name = kNoName;
  VramScope scope{};
};

}  // namespace stallwatch
