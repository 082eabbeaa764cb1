// The state of threads, pools and locks during one simulation. They point into a Workload that must outlive them.
#pragma once

#include <deque>
#include <set>

#include "replay/cores.hpp"
#include "replay/workload.hpp"

namespace stallwatch::replay::engine {

struct Thread;
using WaitList = std::deque<Thread*>;

struct Lock {
  Thread* holder = nullptr;
  WaitList waiting;
  unsigned turn = 0;
};

struct PoolState {
  const WorkerPool* worker_pool = nullptr;
  std::set<std::uint32_t> inputs;
  std::set<std::uint32_t> outputs;
  std::size_t next_task = 0;
  double ended_s = 0;
  double first_waits_s = 0;
};

struct Thread {
  PoolState* state = nullptr;
  Lock* gil = nullptr;
  Thread* pool = nullptr;  // This stands for its spinning helper threads, and is in no pool.
  CoreClass core_class = kCommon;
  const Task* task = nullptr;
  std::size_t op = 0;
  int step = 0;  // This is how far it is within a work op.
  double load = 0;
  double served_at = 0;
  double interrupted_s = 0;  // This much is left of the work in which it lost the GIL.
  unsigned turn = 0;
  std::int64_t wanted = 0;
  double blocked_at = 0;
  bool has_got = false;
  bool wakes_on_time = false;  // Its wake-up delay is part of its sleep already.
  double late_s = 0;
  double transfer_s = 0;
  double device_done_at = 0;
  double device_started_at = 0;
};

}  // namespace stallwatch::replay::engine
