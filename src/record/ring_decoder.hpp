// Decodes one ring's records into events. The job can write anything there, so every field is validated.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "events/arena.hpp"
#include "record/job_tree.hpp"
#include "record/model_names.hpp"
#include "record/tick_clock.hpp"

namespace stallwatch {

class RingDecoder {
 public:
  static constexpr std::size_t kMostChannels = 4096;

  // The state that carries over between two reads of the same ring.
  struct State {
    int tid = 0;  // The writing thread, or 0 between threads.
    std::vector<std::uint64_t> data;
    std::array<std::pair<ChannelId, ChannelId>, 16> channel_cache{};
  };

  RingDecoder(const arena::Header& header, const TickClock& clock, JobTree& tree, Journal& journal)
      : header_(header), clock_(clock), tree_(tree), journal_(journal), name_ids_(arena::kNames) {}

  void decode(WatchedProcess& process, State& state, std::span<const arena::Record> records);

  std::int64_t events = 0;  // The caller reads and resets these two counters.
  std::int64_t cpu_readings = 0;

 private:
  void decode_common(const arena::Record& record);
  void decode_rare(const arena::Record& record, Nanos time);
  void take_metric(const arena::Record& record, Nanos time);
  void take_progress(const arena::Record& record, Nanos time);
  void decode_struct(Kind kind);
  void decode_workload(Kind kind, Nanos time);
  template <class Record>
  void take(const auto& use);
  void add_model(const ModelRecord& record);
  void add_nodes(const NodesRecord& record);
  void begin_thread(int tid, Nanos time);
  void declare_stage(NameId name, Role role, Nanos time);
  void declare_pool_thread(NameId call, int tid, Nanos time);
  void introduce(Nanos time);
  void set_python_version(std::uint64_t payload, Nanos time);
  void take_note(const arena::Record& record, Nanos time);
  NameId name_of(std::uint32_t slot);
  ChannelId channel_of(std::uint32_t id);
  void flush();

  const arena::Header& header_;
  const TickClock& clock_;
  JobTree& tree_;
  Journal& journal_;
  std::vector<NameId> name_ids_;
  ModelNames model_names_;
  std::unordered_map<std::uint64_t, ChannelId> channel_ids_;
  std::vector<Event> batch_;
  WatchedProcess* process_ = nullptr;
  WatchedThread* thread_ = nullptr;
  State* state_ = nullptr;
};

}  // namespace stallwatch
