// A Workload is the work of one window of a run, without its waits for channels, cores and locks, which a replay makes
// again. It is a plain value, and all of its times are in seconds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch::replay {

enum class OpKind : std::uint8_t {
  work,     // It holds the GIL for gil_s, computes cpu_s on `width` threads, and then sleeps for wait_s.
  get,      // It takes `count` items from the channel `target`. They take wait_s to arrive.
  put,      // It adds `count` items to the channel `target`.
  try_put,  // It is a put that drops the item if the channel is full.
  lock,     // It takes the lock `target`.
  unlock,   // It releases the lock `target`.
  launch,   // It queues wait_s of work on the device, and goes on.
  sync,     // It waits for all that this thread has launched.
  barrier,  // It waits until `count` threads reach the barrier `target`, and then for wait_s.
  pace,     // It sleeps until wait_s into the window.
  epoch,    // It marks the start of an epoch of the loader.
};

struct Op {
  OpKind kind = OpKind::work;
  NameId stage = kNoName;
  NameId part = kNoName;  // This is the phase, or else the innermost span.
  std::uint32_t target = 0;
  std::uint32_t count = 1;
  double gil_s = 0;
  double cpu_s = 0;
  double wait_s = 0;
  double width = 1;
  // It waited this long for the last of its pool or briefly for other threads, or left a barrier this long after the
  // first.
  double late_s = 0;

  [[nodiscard]] bool is_on_channel() const {
    return kind == OpKind::get || kind == OpKind::put || kind == OpKind::try_put;
  }
  [[nodiscard]] bool uses_a_pool() const { return kind == OpKind::work && cpu_s > 0 && width > 1.2; }
  // Returns its duration if it never waits for a core, a lock or a channel.
  [[nodiscard]] double alone_s() const {
    return kind == OpKind::work ? gil_s + (cpu_s / width) + wait_s : kind == OpKind::get ? wait_s : 0;
  }
  void scale(double factor) {
    gil_s *= factor;
    cpu_s *= factor;
    wait_s *= factor;
    late_s *= factor;
  }
};

// A task is the work that one item needs from a stage. Any replica may do it.
struct Task {
  std::vector<Op> ops;
  double ended_s = 0;  // This is when it ended in the recorded window.
};

// These are a sampled function's shares of the work that is in no span. For a loader with no workers, they are shares
// of its work in one phase of the trainer's thread.
struct Shares {
  NameId loader = kNoName;
  NameId phase = kNoName;
  double gil = 0;
  double cpu = 0;
  double wait = 0;
};

// A replica's pool goes on spinning for a while after each piece of work that it had a share in.
struct Spin {
  double threads = 0;
  double length_s = 0;
};

// These threads take their tasks from one list. They serve one stage, or several that share a pool.
struct WorkerPool {
  std::vector<std::string> stages;
  std::vector<Task> tasks;
  int replicas = 1;
  std::size_t needed = 0;  // The job waits for this many of the tasks. The rest are backlog or background work.
  std::int32_t process = 0;
  bool has_gil = false;
  bool has_own_processes = false;  // Each replica is a process with its own GIL.
  bool has_items = false;          // Without items, its tasks are only slices of time.
  bool sizes_batches = false;      // It takes whatever is waiting as one batch.
  double samples = 0;              // The shares in `functions` come from this many stack samples.
  double idle_width = 0;           // It is 1 if a replica spins while it waits.
  Spin pool_spin;
  int library_threads = 0;  // Each replica computes on this many threads of a library. It is 0 if that is not known.
  bool library_follows_cores = false;  // The library seems to have chosen that number from the cores.
  double unexplained_s = 0;            // No op stands for these waits for other threads.
  std::multimap<NameId, Shares> functions;

  [[nodiscard]] bool serves(const std::string& stage) const { return std::ranges::contains(stages, stage); }
  [[nodiscard]] bool has(const auto& is_wanted) const {
    return std::ranges::any_of(tasks, [&](const Task& task) { return std::ranges::any_of(task.ops, is_wanted); });
  }
};

inline constexpr std::int64_t kUnbounded = INT64_MAX;

struct Channel {
  std::string name;
  std::int64_t capacity = kUnbounded;
  std::int64_t depth = 0;  // This is the depth at the start of the window.
};

struct Workload {
  std::vector<WorkerPool> worker_pools;
  std::vector<Channel> channels;
  std::map<std::string, NameId> names;  // These are the stages and parts that its ops name.
  std::size_t pacer = 0;                // This indexes the pool whose tasks mark the job's progress.
  double cores = 1;
  double others_cores = 0;  // Other programs took this many of the cores.
  double quota = 0;         // The quota is in cores, and 0 means none.
  double wake_s = 0;        // This is the median time from a put or an unlock until the waiting thread runs.
  double mean_wake_s = 0;
  double misplacement = 0;  // scheduler.hpp explains this and the next two.
  double lateness = 0;
  double stickiness = 0;
  double queued_s = 0;  // The recorded threads waited this long for cores.
  double begin_s = 0;   // This is where the window begins in the run.
  double length_s = 0;
  std::optional<std::int64_t> tensors_per_batch;
  double process_gib = 0;  // A process of the job has about this much memory.
  // Changes have added or removed this much time by a rule of thumb, and not by the record.
  double estimated_s = 0;

  // Returns an id that no op has if the window holds no such name.
  [[nodiscard]] NameId id_of(const std::string& name) const {
    const auto found = names.find(name);
    return found != names.end() ? found->second : UINT32_MAX;
  }

  [[nodiscard]] double free_cores() const { return std::max(cores - others_cores, cores / 4); }
};

void for_each_op(auto& worker_pool, const auto& use) {
  for (auto& task : worker_pool.tasks) {
    for (auto& op : task.ops) use(op);
  }
}

}  // namespace stallwatch::replay
