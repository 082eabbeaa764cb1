// Writes tracks and their events as Perfetto's protobuf packets.
#pragma once

#include <cstdint>
#include <ostream>
#include <string_view>

#include "events/event.hpp"

namespace stallwatch {

class PerfettoStream {
 public:
  using Track = std::uint64_t;

  explicit PerfettoStream(std::ostream& out) : out_(out) {}

  Track process(int pid, std::string_view name);
  Track thread(ThreadId id);
  void name_thread(Track track, ThreadId id, std::string_view name);
  Track child_track(Track parent, std::string_view name);
  Track counter(std::string_view name);

  // `providers` says where a model's call ran.
  void begin(Track track, Nanos time, std::string_view category, std::string_view name,
             std::string_view providers = {});
  void end(Track track, Nanos time);
  void instant(Track track, Nanos time, std::string_view category, std::string_view name);
  void count(Track track, Nanos time, double value);

 private:
  std::ostream& out_;
  Track tracks_ = 0;
};

}  // namespace stallwatch
