#include "replay/engine.hpp"

#include "replay/engine/queue.hpp"

namespace stallwatch::replay {
namespace engine {
namespace {

// Returns the pool that computes clearly more than any other, if there is one.
const WorkerPool* find_sticky(const Workload& workload) {
  std::vector<std::pair<double, const WorkerPool*>> busiest{{0, nullptr}, {0, nullptr}};
  for (const WorkerPool& worker_pool : workload.worker_pools) {
    double cpu_s = 0;
    for_each_op(worker_pool, [&](const Op& op) { cpu_s += op.gil_s + (op.cpu_s / op.width); });
    busiest.emplace_back(cpu_s / worker_pool.replicas, &worker_pool);
  }
  std::ranges::stable_sort(busiest, std::greater{}, [](const auto& each) { return each.first; });
  return busiest[0].first > 1.25 * busiest[1].first ? busiest[0].second : nullptr;
}

class Engine {
 public:
  explicit Engine(const Workload& workload) : workload_(workload), dispatcher_(workload) {
    for (const Channel& channel : workload.channels) queues_.emplace_back(channel, dispatcher_);
    for (const WorkerPool& worker_pool : workload.worker_pools) add_threads(pools_.emplace_back(&worker_pool));
  }

  Outcome run() {
    Outcome outcome;
    // The window's edges cut through items, so each thread may lack one there.
    for (std::size_t releases = 2 * threads_.size();;) {
      for (; !dispatcher_.ready.empty(); dispatcher_.ready.pop_front()) resume(*dispatcher_.ready.front());
      if (tasks_left_ == 0) break;
      if (dispatcher_.fire_next_timer()) continue;
      outcome.is_stuck = releases-- == 0 || std::ranges::none_of(queues_, &Queue::release_one);
      if (outcome.is_stuck) break;
    }
    for (const PoolState& state : pools_)
      outcome.time_s = std::max(outcome.time_s, state.ended_s - (state.first_waits_s / state.worker_pool->replicas));
    outcome.end_s = dispatcher_.now();
    outcome.queued_s = dispatcher_.queued_s();
    double before = 0;
    for (std::size_t slice = 0; slice < kSlices; ++slice) {
      outcome.slice_s[slice] = std::max(marks_[slice] - before, 0.0);
      before += outcome.slice_s[slice];
    }
    return outcome;
  }

 private:
  void add_threads(PoolState& state) {
    const WorkerPool& worker_pool = *state.worker_pool;
    for_each_op(worker_pool, [&](const Op& op) {
      if (op.is_on_channel()) (op.kind == OpKind::get ? state.inputs : state.outputs).insert(op.target);
    });
    for (const std::uint32_t input : state.inputs) queues_[input].consumers += worker_pool.replicas;
    for (const std::uint32_t output : state.outputs) queues_[output].producers += worker_pool.replicas;
    tasks_left_ += worker_pool.needed;
    for (int replica = 0; replica < worker_pool.replicas; ++replica) {
      Lock* gil =
          worker_pool.has_gil ? &gils_[{worker_pool.process, worker_pool.has_own_processes ? replica : 0}] : nullptr;
      Thread* pool = worker_pool.pool_spin.length_s > 0 ? &threads_.emplace_back() : nullptr;
      dispatcher_.ready.push_back(
          &threads_.emplace_back(&state, gil, pool, &worker_pool == sticky_ ? kSticky : kCommon));
    }
  }

  bool take_lock(Thread& thread, Lock& lock) {
    if (lock.holder == nullptr) lock.holder = &thread;
    if (lock.holder != &thread) dispatcher_.block(thread, lock.waiting);
    return lock.holder == &thread;
  }

  void unlock(Lock& lock) {
    lock.holder = lock.waiting.empty() ? nullptr : lock.waiting.front();
    if (lock.holder != nullptr) dispatcher_.wake_first(lock.waiting);
  }

  // A driver's queue is finite: the host may run one launch ahead.
  bool launch(Thread& thread, double seconds) {
    double& free_at = devices_[thread.state->worker_pool->process];
    const double room_at = std::exchange(thread.device_started_at, std::max(free_at, dispatcher_.now()));
    thread.device_done_at = free_at = thread.device_started_at + seconds;
    return wait_until(thread, room_at, 1);
  }

  bool wait_until(Thread& thread, double time, double load) {
    if (time > dispatcher_.now()) dispatcher_.sleep_until(thread, time, load);
    return time <= dispatcher_.now();
  }

  void wait_at_barrier(Thread& thread, const Op& op) {
    WaitList& waiters = barriers_[op.target];
    dispatcher_.block(thread, waiters);
    thread.late_s = workload_.lateness * op.late_s;
    if (waiters.size() < op.count) return;
    while (!waiters.empty()) dispatcher_.wake_first(waiters, op.wait_s + waiters.front()->late_s);
  }

  // Each of the next two returns whether the thread can go on at once.
  bool perform(Thread& thread, const Op& op) {
    switch (op.kind) {
      case OpKind::lock: return take_lock(thread, locks_[op.target]);
      case OpKind::unlock: unlock(locks_[op.target]); return true;
      case OpKind::launch: return launch(thread, op.wait_s);
      case OpKind::sync: return wait_until(thread, thread.device_done_at, op.width);
      case OpKind::barrier: wait_at_barrier(thread, op); return false;
      case OpKind::pace: return wait_until(thread, op.wait_s, 0);
      default: return !op.is_on_channel() || queues_[op.target].use(thread, op);
    }
  }

  bool work(Thread& thread, const Op& op) {
    const int step = thread.step++;
    if (step == 3) {
      thread.step = 0;
      ++thread.op;
      return true;
    }
    if (step > 0 && thread.pool != nullptr && op.uses_a_pool()) {
      const Spin spin = step == 2 ? thread.state->worker_pool->pool_spin : Spin{};
      dispatcher_.sleep_until(*thread.pool, dispatcher_.now() + spin.length_s, spin.threads);
    }
    const double seconds = step == 0 ? op.gil_s : step == 1 ? op.cpu_s : op.wait_s + (workload_.lateness * op.late_s);
    if (seconds <= 0) return true;
    if (step > 0) dispatcher_.drop_gil(thread);
    if (step == 2) {
      thread.wakes_on_time = op.wait_s == 0;
      dispatcher_.sleep_until(thread, dispatcher_.now() + seconds);
    } else {
      dispatcher_.compute(thread, seconds, step == 0 ? 1 : op.width);
    }
    return false;
  }

  void end_task(Thread& thread) {
    PoolState& state = *thread.state;
    const Task& task = *std::exchange(thread.task, nullptr);
    if (std::cmp_greater_equal(&task - state.worker_pool->tasks.data(), state.worker_pool->needed)) return;
    --tasks_left_;
    state.ended_s = std::max({state.ended_s, dispatcher_.now(), thread.device_done_at});
    if (state.worker_pool != &workload_.worker_pools[workload_.pacer]) return;
    const double place = std::clamp(task.ended_s / workload_.length_s * kSlices, 0.0, kSlices - 1.0);
    marks_[static_cast<std::size_t>(place)] = dispatcher_.now();
  }

  void exit_thread(Thread& thread) {
    dispatcher_.drop_gil(thread);
    dispatcher_.set_load(thread, 0);
    for (const std::uint32_t input : thread.state->inputs) --queues_[input].consumers;
    for (const std::uint32_t output : thread.state->outputs) --queues_[output].producers;
    for (const auto* ends : {&thread.state->inputs, &thread.state->outputs}) {
      for (const std::uint32_t channel : *ends) queues_[channel].serve();
    }
  }

  void resume(Thread& thread) {
    if (const double left = std::exchange(thread.interrupted_s, 0); left > 0) {
      dispatcher_.compute(thread, left, 1);
      return;
    }
    for (PoolState& state = *thread.state;
         thread.task != nullptr || state.next_task < state.worker_pool->tasks.size();) {
      if (thread.task == nullptr) {
        thread.task = &state.worker_pool->tasks[state.next_task++];
        thread.op = 0;
      }
      if (thread.transfer_s > 0) {
        dispatcher_.drop_gil(thread);
        dispatcher_.sleep_until(thread, dispatcher_.now() + std::exchange(thread.transfer_s, 0));
        return;
      }
      if (thread.op == thread.task->ops.size()) {
        end_task(thread);
        continue;
      }
      if (thread.step == 0 && !dispatcher_.take_gil(thread)) return;
      if (const Op& op = thread.task->ops[thread.op]; op.kind == OpKind::work) {
        if (!work(thread, op)) return;
      } else if (++thread.op; !perform(thread, op)) {
        dispatcher_.drop_gil(thread);
        return;
      }
    }
    exit_thread(thread);
  }

  const Workload& workload_;
  Dispatcher dispatcher_;
  const WorkerPool* sticky_ = workload_.stickiness > 0 ? find_sticky(workload_) : nullptr;
  std::deque<PoolState> pools_;
  std::deque<Thread> threads_;
  std::vector<Queue> queues_;
  std::map<std::pair<std::int32_t, int>, Lock> gils_;
  std::map<std::uint32_t, Lock> locks_;
  std::map<std::uint32_t, WaitList> barriers_;
  std::map<std::int32_t, double> devices_;  // These are the times at which each process's device is free.
  std::size_t tasks_left_ = 0;
  std::array<double, kSlices> marks_{};
};

}  // namespace
}  // namespace engine

Outcome simulate(const Workload& workload) { return engine::Engine(workload).run(); }

}  // namespace stallwatch::replay
