#include "export/perfetto.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "analysis/facts/graph.hpp"
#include "analysis/facts/models.hpp"
#include "analysis/facts/placement.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"
#include "export/perfetto_stream.hpp"
#include "store/detail_store.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {
namespace {

using Track = PerfettoStream::Track;

constexpr std::array<const char*, kWaitReasons> kWaitNames{
    "starved", "blocked", "waiting for a lock", "waiting for a signal", "waiting for a result", "joining"};

class TraceBuilder {
 public:
  TraceBuilder(const Run& run, std::ostream& out) : run_(run), stream_(out) {
    for (const ModelReport& model : measure_models(run.inference, {}))
      providers_[model.name] = describe_providers(model.placement);
    const Totals whole = sum_of(run.intervals);
    for (const ChannelReport& channel : find_channels(whole, whole)) {
      for (const std::int64_t id : channel.ids) channel_names_[id] = channel.name;
    }
  }

  void add_threads(const std::filesystem::path& summary) {
    DetailReader(summary, names_)
        .read({.events = [&](const ThreadEvents& stretch) { add(stretch); },
               .slice = [&](const Slice& slice) { add(slice); }});
    for (Thread& thread : threads_ | std::views::values) {
      close_slices(thread, 0, run_.recorded_ns);
      if (thread.phases != 0) stream_.end(thread.phases, run_.recorded_ns);
    }
  }

  void add_counters(const std::filesystem::path& summary) {
    read_points(summary, [&](const MetricPoint& point) {
      if (point.time_ns == kNoTime) return;
      count(point.rank > 0 ? point.name + " of rank " + std::to_string(point.rank) : point.name, point.time_ns,
            point.value);
    });
    for (const Totals& interval : run_.intervals) {
      for (const StageTotals& stage : interval.stages) {
        count("cores: " + stage.name, interval.begin_ns,
              ratio(stage.cpu_ns + stage.helper_cpu_ns, interval.covered_ns));
      }
      if (const auto rss = interval.job.peak_rss_bytes) count("RSS in MiB", interval.begin_ns, ratio(*rss, 1 << 20));
      for (const GpuTotals& gpu : interval.gpus) {
        const std::string name = "GPU " + std::to_string(gpu.index);
        if (const auto busy = mean_of(gpu.utilization_pct)) count(name + " utilization in %", interval.begin_ns, *busy);
        if (gpu.peak_vram_kib) count(name + " VRAM in MiB", interval.begin_ns, ratio(*gpu.peak_vram_kib, 1 << 10));
      }
      std::map<std::string, double> depths;
      for (const ChannelTotals& row : interval.channels)
        depths[channel_name(row.id)] += ratio(row.item_ns, interval.covered_ns);
      for (const auto& [name, depth] : depths) count("mean depth: " + name, interval.begin_ns, depth);
    }
  }

 private:
  struct Open {
    Kind kind;
    NameId name;
  };
  struct Lane {
    Track track = 0;
    Nanos free_from = 0;
  };
  struct Thread {
    Track track = 0;
    Track phases = 0;
    NameId named = kNoName;
    std::vector<Open> open;
  };

  std::string channel_name(std::int64_t id) const {
    const auto known = channel_names_.find(id);
    return known != channel_names_.end() ? known->second : "queue " + std::to_string(id);
  }

  void count(const std::string& name, Nanos time, double value) {
    const auto [track, is_new] = counters_.try_emplace(name);
    if (is_new) track->second = stream_.counter(name);
    stream_.count(track->second, time, value);
  }

  void open_slice(Thread& thread, const Event& event, NameId key, const char* category, const std::string& name) {
    thread.open.push_back({.kind = event.kind, .name = key});
    stream_.begin(thread.track, event.time, category, name, event.kind == Kind::call_begin ? providers_[name] : "");
  }

  void close_slices(Thread& thread, std::size_t keep, Nanos time) {
    for (; thread.open.size() > keep; thread.open.pop_back()) stream_.end(thread.track, time);
  }

  // The slice's begin event may have been dropped or evicted.
  void close_slice(Thread& thread, Kind begun_by, NameId key, Nanos time) {
    const auto slice = std::ranges::find_last_if(
        thread.open, [&](const Open& open) { return open.kind == begun_by && open.name == key; });
    close_slices(thread, static_cast<std::size_t>(slice.begin() - thread.open.begin()), time);
  }

  void name_thread(Thread& thread, ThreadId id, NameId stage, Role role) {
    if (stage == kNoName || thread.named == stage) return;
    thread.named = stage;
    const bool helps = role == Role::helper || role == Role::pool;
    stream_.name_thread(thread.track, id, helps ? "helper of " + names_[stage] : names_[stage]);
  }

  void add_wait(Thread& thread, const Event& event) {
    if (event.arg >= kWaitReasons) return;
    const bool on_channel = subject_is_channel(event.kind, event.arg) && event.subject != kNoChannel;
    open_slice(thread, event, kNoName, "wait",
               kWaitNames[event.arg] + (on_channel ? " on " + channel_name(event.subject) : ""));
  }

  // Phases get their own track, because they do not nest with spans and waits.
  void add_phase(Thread& thread, const Event& event) {
    if (event.subject >= kPhases) return;
    if (thread.phases == 0) {
      thread.phases = stream_.child_track(thread.track, "phase");
    } else {
      stream_.end(thread.phases, event.time);
    }
    stream_.begin(thread.phases, event.time, "phase", kPhaseNames[event.subject]);
  }

  void add_move(const Thread& thread, const Event& event) {
    const std::string channel = channel_name(event.subject);
    stream_.instant(thread.track, event.time, "channel", (event.kind == Kind::put ? "put " : "get ") + channel);
    if (event.arg != 0) count("depth: " + channel, event.time, event.arg - 1);
  }

  Track process_track(std::int32_t pid) {
    const auto [track, is_new] = processes_.try_emplace(pid);
    if (is_new) track->second = stream_.process(pid, run_.start.name);
    return track->second;
  }

  // Slices may overlap without nesting, so each takes the first free track of its name.
  void add(const Slice& slice) {
    constexpr std::size_t kMostLanes = 64;
    if (slice.begin < 0) return;
    const bool is_range = slice.work == Work::range;
    const std::string name = (slice.device == kHost ? "host" : "GPU " + std::to_string(slice.device)) +
                             (is_range ? " ranges" : " stream " + std::to_string(slice.stream));
    std::vector<Lane>& lanes = lanes_[{slice.pid, name}];
    auto lane = std::ranges::find_if(lanes, [&](const Lane& each) { return each.free_from <= slice.begin; });
    if (lane == lanes.end() && lanes.size() == kMostLanes) return;
    if (lane == lanes.end()) lane = lanes.insert(lane, {.track = stream_.child_track(process_track(slice.pid), name)});
    lane->free_from = slice.end;
    stream_.begin(lane->track, slice.begin, is_range ? "range" : "device", names_[slice.name]);
    stream_.end(lane->track, slice.end);
  }

  void add(const ThreadEvents& stretch) {
    const ThreadId id = stretch.thread.id;
    if (id.tid <= 0) return;
    process_track(id.pid);
    Thread& thread = threads_[id];
    if (thread.track == 0) thread.track = stream_.thread(id);
    name_thread(thread, id, stretch.thread.stage, stretch.thread.role);
    for (const Event& event : stretch.events) {
      switch (event.kind) {
        case Kind::stage: name_thread(thread, id, event.subject, static_cast<Role>(event.arg)); break;
        case Kind::task_begin: open_slice(thread, event, kNoName, "task", names_[event.subject]); break;
        case Kind::span_begin: open_slice(thread, event, event.subject, "span", names_[event.subject]); break;
        case Kind::call_begin: open_slice(thread, event, event.subject, "call", names_[event.subject]); break;
        case Kind::wait_begin: add_wait(thread, event); break;
        case Kind::task_end: close_slice(thread, Kind::task_begin, kNoName, event.time); break;
        case Kind::span_end: close_slice(thread, Kind::span_begin, event.subject, event.time); break;
        case Kind::call_end: close_slice(thread, Kind::call_begin, event.subject, event.time); break;
        case Kind::wait_end: close_slice(thread, Kind::wait_begin, kNoName, event.time); break;
        case Kind::put:
        case Kind::get: add_move(thread, event); break;
        case Kind::phase: add_phase(thread, event); break;
        case Kind::device_wait:
          stream_.instant(thread.track, event.time, "wait", "waited for the device at " + names_[event.subject]);
          break;
        case Kind::step: stream_.instant(thread.track, event.time, "step", "step"); break;
        case Kind::gap: stream_.instant(thread.track, event.time, "gap", "events dropped"); [[fallthrough]];
        case Kind::thread_end: close_slices(thread, 0, event.time); break;
        default: break;
      }
    }
  }

  const Run& run_;
  PerfettoStream stream_;
  Names names_;
  std::map<std::int64_t, std::string> channel_names_;
  std::map<std::string, std::string> providers_;  // The key is the model's name.
  std::map<std::string, Track> counters_;
  std::map<ThreadId, Thread> threads_;
  std::map<std::int32_t, Track> processes_;
  std::map<std::pair<std::int32_t, std::string>, std::vector<Lane>> lanes_;
};

}  // namespace

void export_perfetto(const Run& run, const std::filesystem::path& summary, std::ostream& out) {
  TraceBuilder trace(run, out);
  trace.add_threads(summary);
  trace.add_counters(summary);
}

}  // namespace stallwatch
