// What the engine moves: threads, their teams and the locks that they wait at.
#pragma once

#include <deque>
#include <set>

#include "replay/cores.hpp"
#include "replay/workload.hpp"

namespace stallwatch::replay::engine {

struct Thread;
using Line = std::deque<Thread*>;

struct Lock {
  Thread* holder = nullptr;
  Line waiting;
  unsigned turn = 0;
};

struct Team {
  const WorkerPool* worker_pool = nullptr;
  std::set<std::uint32_t> inputs;
  std::set<std::uint32_t> outputs;
  std::size_t next_task = 0;
  double ended_s = 0;
  double first_waits_s = 0;
};

struct Thread {
  Team* team = nullptr;
  Lock* gil = nullptr;
  Thread* pool = nullptr;  // stands for its spinning helpers, and is in no team
  Lane lane = kCommon;
  const Task* task = nullptr;
  std::size_t op = 0;
  int step = 0;  // within a piece of work
  double load = 0;
  double served_at = 0;
  double interrupted_s = 0;  // left of the work that it lost the GIL in
  unsigned turn = 0;
  std::int64_t wanted = 0;
  double blocked_at = 0;
  bool has_got = false;
  bool wakes_on_time = false;  // its delay is in the sleep already
  double late_s = 0;
  double hand_over_s = 0;
  double device_done_at = 0;
  double device_started_at = 0;
};

}  // namespace stallwatch::replay::engine
