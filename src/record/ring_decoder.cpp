#include "record/ring_decoder.hpp"

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstring>
#include <format>
#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kBatch = 1024;  // A batch of this size stays in the cache.
constexpr std::size_t kPrefetch = 64;
constexpr std::size_t kMostData = arena::kErrorBytes / sizeof(std::uint64_t);
constexpr std::int64_t kMostBytes = std::int64_t{1} << 46;  // Sizes are clamped to this so that sums cannot overflow.
constexpr std::size_t kMostThreads = 1 << 16;

Role role_in(const arena::Record& record) {
  const auto role = static_cast<Role>(record.arg());
  return role == Role::replica || role == Role::background ? role : Role::helper;
}

}  // namespace

NameId RingDecoder::name_of(std::uint32_t slot) {
  if (slot < arena::kNames && name_ids_[slot] != kNoName) [[likely]]
    return name_ids_[slot];
  if (slot == kNoName) return kNoName;
  if (slot >= arena::kNames) {
    journal_.note(clock_.now(), NoteKind::unseen, "the job uses too many names; the later ones are counted as 'other'");
    return Names::kOther;
  }
  const arena::Name& name = header_.names[slot];
  const std::size_t size = name.size_plus_one.load(std::memory_order_acquire) - std::size_t{1};
  if (size > arena::kNameBytes) return Names::kOther;
  const std::string text = journal_.secrets.mask_name(std::string(name.text.data(), size), size == arena::kNameBytes);
  static_assert(arena::kNameBytes == 244);
  if (size == arena::kNameBytes)
    journal_.note(clock_.now(), NoteKind::unseen,
                  "the ends of long names: names that share their first 244 bytes are counted as one");
  if (text.starts_with(kModelMark)) return name_ids_[slot] = journal_.names.intern(model_names_.name(text));
  const std::size_t separator = text.find(kDomainSeparator);
  return name_ids_[slot] = separator == std::string::npos
                               ? journal_.names.intern(text)
                               : journal_.names.intern(text.substr(separator + 1), text.substr(0, separator));
}

ChannelId RingDecoder::channel_of(std::uint32_t id) {
  auto& [cached, known] = state_->channel_cache[id % state_->channel_cache.size()];
  if (cached == id) [[likely]]
    return known;
  cached = id;
  if (id == kNoChannel) return known = kNoChannel;
  const std::uint64_t key =
      arena::pack(id, (id & arena::kSharedChannel) != 0 ? 0 : static_cast<std::uint32_t>(process_->pid));
  if (const auto entry = channel_ids_.find(key); entry != channel_ids_.end()) return known = entry->second;
  if (channel_ids_.size() == kMostChannels) {
    journal_.note(clock_.now(), NoteKind::unseen,
                  std::format("channels after the first {} were not recorded", kMostChannels));
    return known = kNoChannel;
  }
  known = static_cast<ChannelId>(channel_ids_.size() + 1);
  channel_ids_.emplace(key, known);
  return known;
}

void RingDecoder::flush() {
  if (!batch_.empty()) journal_.add(thread_->label, batch_);
  batch_.clear();
}

void RingDecoder::begin_thread(int tid, Nanos time) {
  flush();
  state_->tid = tid > 0 && process_->threads.size() < kMostThreads ? tid : 0;
  thread_ = state_->tid != 0 ? &JobTree::thread(*process_, tid) : nullptr;
  if (thread_ == nullptr) return;
  // The main thread keeps its id, and its CPU time, across an exec.
  if (thread_->ended)
    *thread_ = {.label = {.id = thread_->label.id}, .cpu_ns = tid == process_->pid ? thread_->cpu_ns : 0};
  thread_->may_have_unread = true;
  thread_->last_event = std::max(thread_->last_event, time);
  batch_.push_back({.time = thread_->last_event, .kind = Kind::thread_begin});
}

void RingDecoder::declare_stage(NameId name, Role role, Nanos time) {
  thread_->declared = thread_->introduced = true;
  process_->has_stages = process_->has_stages || role != Role::helper;
  batch_.push_back({.time = time, .kind = Kind::stage, .subject = name, .arg = static_cast<std::uint32_t>(role)});
}

void RingDecoder::declare_pool_thread(NameId call, int tid, Nanos time) {
  if (tid <= 0 || process_->threads.size() >= kMostThreads) return;
  WatchedThread& helper = JobTree::thread(*process_, tid);
  if (helper.declared || helper.ended || &helper == thread_) return;
  helper.declared = helper.introduced = true;
  tree_.record(helper,
               {.time = time, .kind = Kind::stage, .subject = call, .arg = static_cast<std::uint32_t>(Role::pool)});
}

void RingDecoder::introduce(Nanos time) {
  if (thread_->introduced) return;
  if (const auto role = tree_.guess_role(*process_, *thread_, time)) batch_.push_back(*role);
}

void RingDecoder::set_python_version(std::uint64_t payload, Nanos time) {
  const auto minor_version = static_cast<int>(payload >> 56);
  const auto* layout = std::ranges::find(kPythonLayouts, minor_version, &PythonLayout::minor_version);
  process_->stack_reader.reset();
  if (layout != kPythonLayouts.end()) {
    process_->stack_reader.emplace(process_->pid, *layout, (payload << 8) >> 8);
  } else {
    journal_.note(time, NoteKind::unseen,
                  std::format("the stacks of Python 3.{}, which is newer than this stallwatch", minor_version));
  }
}

void RingDecoder::take_note(const arena::Record& record, Nanos time) {
  const auto& data = state_->data;
  if (record.subject() >= kNoteKinds || record.arg() > data.size() * sizeof(std::uint64_t)) return;
  journal_.note(time, static_cast<NoteKind>(record.subject()),
                {reinterpret_cast<const char*>(data.data()), record.arg()});
}

template <class Record>
void RingDecoder::take(const auto& use) {
  Record record;
  if (state_->data.size() * sizeof(std::uint64_t) < sizeof record) return;
  std::memcpy(static_cast<void*>(&record), state_->data.data(), sizeof record);
  ++events;
  if constexpr (requires { record.name; }) record.name = name_of(record.name);
  if constexpr (requires { record.uuid; }) record.uuid = name_of(record.uuid);
  if constexpr (requires { record.model; }) record.model = name_of(record.model);
  if constexpr (requires { record.time; }) record.time = clock_.from_unix(record.time);
  [[maybe_unused]] const auto bound = [](auto&... sizes) {
    ((sizes = std::clamp(sizes, -kMostBytes, kMostBytes)), ...);
  };
  if constexpr (requires { record.bytes; }) bound(record.bytes);
  if constexpr (requires { record.spare_bytes; }) bound(record.peak_bytes, record.room_bytes, record.spare_bytes);
  if constexpr (requires { record.scope; })
    bound(record.ram_delta, record.ram_peak, record.vram_delta, record.vram_peak);
  if constexpr (std::same_as<Record, WorkRecord> || std::same_as<Record, CallRecord>) {
    record.begin = clock_.from_unix(record.begin);
    record.end = clock_.from_unix(record.end);
  }
  use(record);
}

void RingDecoder::take_metric(const arena::Record& record, Nanos time) {
  const auto& data = state_->data;
  ++events;
  if (data.size() != 2) return;
  flush();  // Flush first, so that the preceding steps are counted.
  MetricPoint point{.name = journal_.names[name_of(record.subject())],
                    .time_ns = time,
                    .step = static_cast<std::int64_t>(data[1]),
                    .value = std::bit_cast<double>(data[0])};
  if (auto& progress = journal_.summarizer.progress) progress->add(thread_->label.id, point);
  journal_.add(process_->pid, std::move(point));
}

void RingDecoder::take_progress(const arena::Record& record, Nanos time) {
  auto& progress = journal_.summarizer.progress;
  if (!progress) return;
  flush();  // Flush first, so that the thread's role is known.
  if (record.kind() == Kind::advancing_loop) {
    take<LoopRecord>([&](const LoopRecord& loop) { progress->add(thread_->label.id, loop); });
  } else if (record.arg() < kAdvances) {
    progress->add(thread_->label.id, static_cast<Advance>(record.arg()), name_of(record.subject()), time);
  }
}

void RingDecoder::decode_struct(Kind kind) {
  flush();  // Flush first, so that the process's rank is known.
  const DeviceSummarizer::Owner owner{.pid = process_->pid, .rank = journal_.summarizer.rank_of(process_->pid)};
  const auto to_devices = [&](const auto& record) { journal_.devices.add(owner, record); };
  switch (kind) {
    case Kind::marker: return take<MarkerRecord>(to_devices);
    case Kind::device_work: return take<WorkRecord>(to_devices);
    case Kind::device_call: return take<CallRecord>(to_devices);
    case Kind::device_window: return take<WindowRecord>(to_devices);
    case Kind::device: return take<DeviceRecord>(to_devices);
    case Kind::device_segment: return take<SegmentRecord>(to_devices);
    case Kind::memory:
      return take<MemoryRecord>([&](MemoryRecord memory) {
        // The job does not know what else is using its GPU, so the driver's free memory is a bound too.
        if (const auto free = journal_.free_vram.find(owner.rank); free != journal_.free_vram.end())
          memory.room_bytes = std::min(memory.room_bytes, free->second + memory.spare_bytes);
        MemoryTotals row = MemoryTotals::of(memory, owner.rank);
        row.pid = owner.pid;
        journal_.add_rows({.memory = {row}});
      });
    case Kind::region:
      return take<RegionRecord>([&](const RegionRecord& region) {
        journal_.add_rows({.regions = {RegionTotals::of(region, journal_.names[region.name])}});
      });
    case Kind::model: return take<ModelRecord>([&](const ModelRecord& model) { add_model(model); });
    case Kind::model_nodes: return take<NodesRecord>([&](const NodesRecord& nodes) { add_nodes(nodes); });
    default: return;
  }
}

void RingDecoder::decode_workload(Kind kind, Nanos time) {
  const auto text_of = [&](NameId slot) { return journal_.names[name_of(slot)]; };
  const auto add_token = [&](const TokenRecord& token) {
    journal_.add_rows({.generation = {GenerationTotals::of(token, time)}});
  };
  const auto add_request = [&](const RequestRecord& request) {
    journal_.add_rows({.generation = {GenerationTotals::of(request, text_of(request.place))}});
  };
  const auto add_map = [&](const MapRecord& map) {
    journal_.add_rows({.maps = {{.name = journal_.names[map.name],
                                 .place = text_of(map.place),
                                 .function = text_of(map.function),
                                 .unit = static_cast<MapUnit>(map.unit),
                                 .library = static_cast<MapLibrary>(map.library),
                                 .cache = static_cast<MapCache>(map.cache),
                                 .workers = std::max<std::int64_t>(map.workers, 1),
                                 .uses_threads = map.uses_threads,
                                 .calls = map.calls,
                                 .items = map.items,
                                 .total_ns = map.duration_us * kMicrosecond,
                                 .send_ns = map.send_us * kMicrosecond,
                                 .first_ns = time - (map.duration_us * kMicrosecond),
                                 .last_ns = time}}});
  };
  const auto add_compile = [&](const CompileRecord& compile) {
    journal_.add_rows({.compiles = {{.function = journal_.names[compile.name],
                                     .place = text_of(compile.place),
                                     .reason = static_cast<CompileReason>(compile.reason),
                                     .detail = text_of(compile.detail),
                                     .count = 1,
                                     .total_ns = compile.duration_us * kMicrosecond}}});
  };
  switch (kind) {
    case Kind::token: return take<TokenRecord>(add_token);
    case Kind::request: return take<RequestRecord>(add_request);
    case Kind::map: return take<MapRecord>(add_map);
    default: return take<CompileRecord>(add_compile);
  }
}

void RingDecoder::add_model(const ModelRecord& record) {
  const auto list = [&](NameId slot) {
    return split(journal_.names[name_of(slot)], ",") | std::ranges::to<std::vector<std::string>>();
  };
  const auto known = [](std::int64_t value) { return value >= 0 ? std::optional(value) : std::nullopt; };
  journal_.add(ModelFacts{.name = journal_.names[record.model],
                          .requested = list(record.requested),
                          .in_use = list(record.in_use),
                          .load_ns = known(record.load_ns),
                          .first_run_ns = known(record.first_run_ns),
                          .profiled_runs = record.profiled_runs,
                          .pool_threads = known(record.pool_threads)});
}

void RingDecoder::add_nodes(const NodesRecord& record) {
  NodeFacts nodes{.model = journal_.names[record.model], .name = journal_.names[record.name]};
  nodes.provider = journal_.names[name_of(record.provider)];
  nodes.op = journal_.names[name_of(record.op)];
  nodes.count = record.count;
  nodes.time_ns = std::clamp<Nanos>(record.time_ns, 0, kMostBytes);
  nodes.bytes = record.bytes;
  nodes.is_trivial = record.is_trivial;
  journal_.add(std::move(nodes));
}

void RingDecoder::decode_rare(const arena::Record& record, Nanos time) {
  auto& data = state_->data;
  switch (record.kind()) {
    case Kind::data:
      if (data.size() < kMostData) data.push_back(record.payload);
      return;
    case Kind::thread_end:
      introduce(time);
      batch_.push_back({.time = time, .kind = Kind::thread_end});
      flush();
      thread_->ended = true;
      thread_ = nullptr;
      state_->tid = 0;
      break;
    case Kind::stage: declare_stage(name_of(record.subject()), role_in(record), time); break;
    case Kind::program:
      process_->is_python_program = true;
      declare_stage(tree_.name_program(process_->pid, name_of(record.subject())), Role::replica, time);
      break;
    case Kind::cpu:
      ++cpu_readings;
      introduce(time);
      if (const auto event = JobTree::advance_cpu(*process_, *thread_, static_cast<Nanos>(record.payload), time))
        batch_.push_back(*event);
      break;
    case Kind::metric: take_metric(record, time); break;
    case Kind::advance:
    case Kind::advancing_loop: take_progress(record, time); break;
    case Kind::note: take_note(record, time); break;
    case Kind::channel:
      if (data.size() != 1) break;
      journal_.summarizer.declare_channel(channel_of(record.subject()), name_of(static_cast<std::uint32_t>(data[0])),
                                          static_cast<std::int64_t>(data[0] >> 32));
      break;
    case Kind::pool_thread: declare_pool_thread(name_of(record.subject()), static_cast<int>(record.arg()), time); break;
    case Kind::serves: thread_->serves = true; break;
    case Kind::gil: process_->gil_address = record.payload; break;
    case Kind::python_thread: thread_->python_state = record.payload; break;
    case Kind::python_code: set_python_version(record.payload, time); break;
    case Kind::token:
    case Kind::request:
    case Kind::map:
    case Kind::compile: decode_workload(record.kind(), time); break;
    default: decode_struct(record.kind()); break;
  }
  data.clear();
}

[[gnu::always_inline]] inline void RingDecoder::decode_common(const arena::Record& record) {
  const Nanos time = thread_->last_event = std::max(clock_.time_of(record.stamp), thread_->last_event);
  const Kind kind = record.kind();
  std::uint32_t subject = record.subject();
  if (kind < Kind::task_begin || (kind > Kind::step && (kind < Kind::gap || kind > Kind::release))) [[unlikely]] {
    decode_rare(record, time);
    return;
  }
  if (subject_is_name(kind)) {
    subject = subject < arena::kNames && name_ids_[subject] != kNoName ? name_ids_[subject] : name_of(subject);
    if (kind == Kind::task_begin) thread_->declared = thread_->introduced = process_->has_stages = true;
  } else if (subject_is_channel(kind, record.arg())) {
    const auto [cached, known] = state_->channel_cache[subject % state_->channel_cache.size()];
    subject = cached == subject ? known : channel_of(subject);
    if (!thread_->declared) declare_stage(tree_.name_unnamed_stage(*process_, state_->tid), Role::replica, time);
  }
  ++events;
  batch_.emplace_back(time, kind, subject, record.arg());
}

void RingDecoder::decode(WatchedProcess& process, State& state, std::span<const arena::Record> records) {
  process.has_probe = true;
  process_ = &process;
  state_ = &state;
  const auto writer = process.threads.find(state.tid);
  thread_ = state.tid != 0 && writer != process.threads.end() && !writer->second.ended ? &writer->second : nullptr;
  // Each record is copied, because the job can change it while we read it.
  for (const arena::Record& shared : records) {
    const arena::Record record = shared;
    __builtin_prefetch(&shared + kPrefetch);  // The records are still in the writer's cache.
    if (record.kind() == Kind::thread_begin) [[unlikely]] {
      begin_thread(static_cast<int>(record.arg()), clock_.time_of(record.stamp));
    } else if (thread_ != nullptr) [[likely]] {
      decode_common(record);
    }
    if (batch_.size() >= kBatch) flush();
  }
  flush();
}

}  // namespace stallwatch
