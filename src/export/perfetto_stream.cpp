#include "export/perfetto_stream.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "perfetto.upb.h"

namespace stallwatch {
namespace {

enum EventType : std::uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };

upb_StringView view(std::string_view text) { return upb_StringView_FromDataAndSize(text.data(), text.size()); }

// One packet, built in an arena on the stack.
class Packet {
 public:
  Packet() { sw_Packet_set_sequence_id(packet_, 1); }
  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;
  ~Packet() { upb_Arena_Free(arena); }

  sw_Track* track(std::uint64_t uuid) {
    sw_Track* track = sw_Packet_mutable_track(packet_, arena);
    sw_Track_set_uuid(track, uuid);
    return track;
  }

  sw_Event* event(std::uint64_t track, Nanos time, EventType type) {
    sw_Packet_set_timestamp(packet_, static_cast<std::uint64_t>(std::max<Nanos>(time, 0)));
    sw_Event* event = sw_Packet_mutable_event(packet_, arena);
    sw_Event_set_track_uuid(event, track);
    sw_Event_set_type(event, type);
    return event;
  }

  void write(std::ostream& out) {
    std::size_t size = 0;
    const char* bytes = sw_Trace_serialize(trace_, arena, &size);
    if (bytes == nullptr) throw std::bad_alloc();
    out.write(bytes, static_cast<std::streamsize>(size));
  }

  alignas(16) std::array<char, 2048> memory;
  upb_Arena* arena = upb_Arena_Init(memory.data(), memory.size(), &upb_alloc_global);

 private:
  sw_Trace* trace_ = sw_Trace_new(arena);
  sw_Packet* packet_ = sw_Trace_mutable_packet(trace_, arena);
};

void write_named(std::ostream& out, std::uint64_t track, Nanos time, EventType type, std::string_view category,
                 std::string_view name, std::string_view providers = {}) {
  Packet packet;
  sw_Event* event = packet.event(track, time, type);
  sw_Event_set_category(event, view(category));
  sw_Event_set_name(event, view(name));
  if (!providers.empty()) {
    sw_Annotation* annotation = sw_Event_mutable_annotation(event, packet.arena);
    sw_Annotation_set_name(annotation, view("providers"));
    sw_Annotation_set_value(annotation, view(providers));
  }
  packet.write(out);
}

}  // namespace

PerfettoStream::Track PerfettoStream::process(int pid, std::string_view name) {
  Packet packet;
  sw_Process* process = sw_Track_mutable_process(packet.track(++tracks_), packet.arena);
  sw_Process_set_pid(process, pid);
  sw_Process_set_name(process, view(name));
  packet.write(out_);
  return tracks_;
}

PerfettoStream::Track PerfettoStream::thread(ThreadId id) {
  name_thread(++tracks_, id, "");
  return tracks_;
}

void PerfettoStream::name_thread(Track track, ThreadId id, std::string_view name) {
  Packet packet;
  sw_Thread* thread = sw_Track_mutable_thread(packet.track(track), packet.arena);
  sw_Thread_set_pid(thread, id.pid);
  sw_Thread_set_tid(thread, id.tid);
  if (!name.empty()) sw_Thread_set_name(thread, view(name));
  packet.write(out_);
}

PerfettoStream::Track PerfettoStream::child_track(Track parent, std::string_view name) {
  Packet packet;
  sw_Track* track = packet.track(++tracks_);
  sw_Track_set_name(track, view(name));
  sw_Track_set_parent_uuid(track, parent);
  packet.write(out_);
  return tracks_;
}

PerfettoStream::Track PerfettoStream::counter(std::string_view name) {
  Packet packet;
  sw_Track* track = packet.track(++tracks_);
  sw_Track_set_name(track, view(name));
  sw_Track_mutable_counter(track, packet.arena);
  packet.write(out_);
  return tracks_;
}

void PerfettoStream::begin(Track track, Nanos time, std::string_view category, std::string_view name,
                           std::string_view providers) {
  write_named(out_, track, time, kBegin, category, name, providers);
}

void PerfettoStream::instant(Track track, Nanos time, std::string_view category, std::string_view name) {
  write_named(out_, track, time, kInstant, category, name);
}

void PerfettoStream::end(Track track, Nanos time) {
  Packet packet;
  packet.event(track, time, kEnd);
  packet.write(out_);
}

void PerfettoStream::count(Track track, Nanos time, double value) {
  Packet packet;
  sw_Event_set_value(packet.event(track, time, kCounter), value);
  packet.write(out_);
}

}  // namespace stallwatch
