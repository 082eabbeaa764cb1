// The work of one window of a run, without its waits for channels, cores and locks. Times are in seconds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch::replay {

enum class Act : std::uint8_t {
  work,    // gil_s, then cpu_s on `width` threads, then wait_s
  get,     // `count` items of the channel `target`, which then take wait_s to arrive
  put,     // likewise
  offer,   // a put that drops what finds no room
  lock,    // `target`
  unlock,  // `target`
  launch,  // wait_s of work for the device, in the background
  sync,    // waits for what this thread has launched
  meet,    // until `count` threads are at the meeting `target`, and then for wait_s
  pace,    // until wait_s into the window
  pass,    // over the loader begins
};

struct Op {
  Act act = Act::work;
  NameId stage = kNoName;
  NameId part = kNoName;  // the phase, or else the innermost span
  std::uint32_t target = 0;
  std::uint32_t count = 1;
  double gil_s = 0;
  double cpu_s = 0;
  double wait_s = 0;
  double width = 1;
  double late_s =
      0;  // how long it waited for the last of its pool or briefly for other threads, or left a meeting after the first

  [[nodiscard]] bool is_on_channel() const { return act == Act::get || act == Act::put || act == Act::offer; }
  [[nodiscard]] bool uses_a_pool() const { return act == Act::work && cpu_s > 0 && width > 1.2; }
  // With nothing in its way.
  [[nodiscard]] double alone_s() const {
    return act == Act::work ? gil_s + (cpu_s / width) + wait_s : act == Act::get ? wait_s : 0;
  }
  void scale(double factor) {
    gil_s *= factor;
    cpu_s *= factor;
    wait_s *= factor;
    late_s *= factor;
  }
};

// What one item asks of a stage. Any replica may do it.
struct Task {
  std::vector<Op> ops;
  double ended_s = 0;  // in the record
};

// A sampled function's shares of the work that is in no span, or of a loader's in one phase of the trainer's thread.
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

// Threads that take their tasks from one list. They serve one stage, or the several of a shared pool.
struct WorkerPool {
  std::vector<std::string> stages;
  std::vector<Task> tasks;
  int replicas = 1;
  std::size_t needed = 0;  // the rest only piles up, or is beside the job's flow
  std::int32_t process = 0;
  bool has_gil = false;
  bool has_own_processes = false;  // one for each replica
  bool has_items = false;          // else its tasks are mere pieces of time
  bool sizes_batches = false;      // by what is waiting
  double samples = 0;              // that its functions' shares come from
  double idle_width = 0;           // 1 if a replica spins while it waits
  Spin pool_spin;
  double unexplained_s = 0;  // waits for other threads, which no op stands for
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
  std::int64_t depth = 0;  // at the start
};

struct Workload {
  std::vector<WorkerPool> worker_pools;
  std::vector<Channel> channels;
  std::map<std::string, NameId> names;  // of the stages and parts in its ops
  std::size_t pacer = 0;                // the crew whose tasks mark the progress
  double cores = 1;
  double others_cores = 0;  // that other programs took
  double quota = 0;         // in cores; 0 for none
  double wake_s = 0;        // the median, from a put or an unlock until the thread that waited runs
  double mean_wake_s = 0;
  double misplacement = 0;  // see scheduler.hpp, as for the next two
  double lateness = 0;
  double settling = 0;
  double queued_s = 0;  // that its threads waited for cores, in the record
  double begin_s = 0;   // in the run
  double length_s = 0;
  std::optional<std::int64_t> tensors_per_batch;

  [[nodiscard]] double free_cores() const { return std::max(cores - others_cores, cores / 4); }
};

void for_each_op(auto& worker_pool, const auto& use) {
  for (auto& task : worker_pool.tasks) {
    for (auto& op : task.ops) use(op);
  }
}

}  // namespace stallwatch::replay
