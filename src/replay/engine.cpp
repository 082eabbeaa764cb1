#include "replay/engine.hpp"

#include "replay/engine/queue.hpp"

namespace stallwatch::replay {
namespace engine {
namespace {

// The one that computes clearly more than any other.
const WorkerPool* find_settled(const Workload& workload) {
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
  explicit Engine(const Workload& workload) : workload_(workload), agenda_(workload) {
    for (const Channel& channel : workload.channels) queues_.emplace_back(channel, agenda_);
    for (const WorkerPool& worker_pool : workload.worker_pools) hire(teams_.emplace_back(&worker_pool));
  }

  Outcome run() {
    Outcome outcome;
    // The window's edges cut through items, so each thread may lack one there.
    for (std::size_t pardons = 2 * threads_.size();;) {
      for (; !agenda_.ready.empty(); agenda_.ready.pop_front()) go_on(*agenda_.ready.front());
      if (tasks_left_ == 0) break;
      if (agenda_.ring_next_alarm()) continue;
      outcome.is_stuck = pardons-- == 0 || std::ranges::none_of(queues_, &Queue::pardon_one);
      if (outcome.is_stuck) break;
    }
    for (const Team& team : teams_)
      outcome.time_s = std::max(outcome.time_s, team.ended_s - (team.first_waits_s / team.worker_pool->replicas));
    outcome.end_s = agenda_.now();
    outcome.queued_s = agenda_.queued_s();
    double before = 0;
    for (std::size_t slice = 0; slice < kSlices; ++slice) {
      outcome.slice_s[slice] = std::max(marks_[slice] - before, 0.0);
      before += outcome.slice_s[slice];
    }
    return outcome;
  }

 private:
  void hire(Team& team) {
    const WorkerPool& worker_pool = *team.worker_pool;
    for_each_op(worker_pool, [&](const Op& op) {
      if (op.is_on_channel()) (op.act == Act::get ? team.inputs : team.outputs).insert(op.target);
    });
    for (const std::uint32_t input : team.inputs) queues_[input].consumers += worker_pool.replicas;
    for (const std::uint32_t output : team.outputs) queues_[output].producers += worker_pool.replicas;
    tasks_left_ += worker_pool.needed;
    for (int replica = 0; replica < worker_pool.replicas; ++replica) {
      Lock* gil =
          worker_pool.has_gil ? &gils_[{worker_pool.process, worker_pool.has_own_processes ? replica : 0}] : nullptr;
      Thread* pool = worker_pool.pool_spin.length_s > 0 ? &threads_.emplace_back() : nullptr;
      agenda_.ready.push_back(&threads_.emplace_back(&team, gil, pool, &worker_pool == settled_ ? kSettled : kCommon));
    }
  }

  bool take_lock(Thread& thread, Lock& lock) {
    if (lock.holder == nullptr) lock.holder = &thread;
    if (lock.holder != &thread) agenda_.block(thread, lock.waiting);
    return lock.holder == &thread;
  }

  void let_go(Lock& lock) {
    lock.holder = lock.waiting.empty() ? nullptr : lock.waiting.front();
    if (lock.holder != nullptr) agenda_.wake_first(lock.waiting);
  }

  // A driver's queue is finite: the host may run one launch ahead.
  bool launch(Thread& thread, double seconds) {
    double& free_at = devices_[thread.team->worker_pool->process];
    const double room_at = std::exchange(thread.device_started_at, std::max(free_at, agenda_.now()));
    thread.device_done_at = free_at = thread.device_started_at + seconds;
    return has_come(thread, room_at, 1);
  }

  bool has_come(Thread& thread, double time, double load) {
    if (time > agenda_.now()) agenda_.sleep_until(thread, time, load);
    return time <= agenda_.now();
  }

  void meet(Thread& thread, const Op& op) {
    Line& line = meetings_[op.target];
    agenda_.block(thread, line);
    thread.late_s = workload_.lateness * op.late_s;
    if (line.size() < op.count) return;
    while (!line.empty()) agenda_.wake_first(line, op.wait_s + line.front()->late_s);
  }

  // Each of the next two returns whether the thread can go on at once.
  bool perform(Thread& thread, const Op& op) {
    switch (op.act) {
      case Act::lock: return take_lock(thread, locks_[op.target]);
      case Act::unlock: let_go(locks_[op.target]); return true;
      case Act::launch: return launch(thread, op.wait_s);
      case Act::sync: return has_come(thread, thread.device_done_at, op.width);
      case Act::meet: meet(thread, op); return false;
      case Act::pace: return has_come(thread, op.wait_s, 0);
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
      const Spin spin = step == 2 ? thread.team->worker_pool->pool_spin : Spin{};
      agenda_.sleep_until(*thread.pool, agenda_.now() + spin.length_s, spin.threads);
    }
    const double seconds = step == 0 ? op.gil_s : step == 1 ? op.cpu_s : op.wait_s + (workload_.lateness * op.late_s);
    if (seconds <= 0) return true;
    if (step > 0) agenda_.drop_gil(thread);
    if (step == 2) {
      thread.wakes_on_time = op.wait_s == 0;
      agenda_.sleep_until(thread, agenda_.now() + seconds);
    } else {
      agenda_.compute(thread, seconds, step == 0 ? 1 : op.width);
    }
    return false;
  }

  void end_task(Thread& thread) {
    Team& team = *thread.team;
    const Task& task = *std::exchange(thread.task, nullptr);
    if (std::cmp_greater_equal(&task - team.worker_pool->tasks.data(), team.worker_pool->needed)) return;
    --tasks_left_;
    team.ended_s = std::max({team.ended_s, agenda_.now(), thread.device_done_at});
    if (team.worker_pool != &workload_.worker_pools[workload_.pacer]) return;
    const double place = std::clamp(task.ended_s / workload_.length_s * kSlices, 0.0, kSlices - 1.0);
    marks_[static_cast<std::size_t>(place)] = agenda_.now();
  }

  void retire(Thread& thread) {
    agenda_.drop_gil(thread);
    agenda_.set_load(thread, 0);
    for (const std::uint32_t input : thread.team->inputs) --queues_[input].consumers;
    for (const std::uint32_t output : thread.team->outputs) --queues_[output].producers;
    for (const auto* ends : {&thread.team->inputs, &thread.team->outputs}) {
      for (const std::uint32_t channel : *ends) queues_[channel].serve();
    }
  }

  void go_on(Thread& thread) {
    if (const double left = std::exchange(thread.interrupted_s, 0); left > 0) {
      agenda_.compute(thread, left, 1);
      return;
    }
    for (Team& team = *thread.team; thread.task != nullptr || team.next_task < team.worker_pool->tasks.size();) {
      if (thread.task == nullptr) {
        thread.task = &team.worker_pool->tasks[team.next_task++];
        thread.op = 0;
      }
      if (thread.hand_over_s > 0) {
        agenda_.drop_gil(thread);
        agenda_.sleep_until(thread, agenda_.now() + std::exchange(thread.hand_over_s, 0));
        return;
      }
      if (thread.op == thread.task->ops.size()) {
        end_task(thread);
        continue;
      }
      if (thread.step == 0 && !agenda_.take_gil(thread)) return;
      if (const Op& op = thread.task->ops[thread.op]; op.act == Act::work) {
        if (!work(thread, op)) return;
      } else if (++thread.op; !perform(thread, op)) {
        agenda_.drop_gil(thread);
        return;
      }
    }
    retire(thread);
  }

  const Workload& workload_;
  Agenda agenda_;
  const WorkerPool* settled_ = workload_.settling > 0 ? find_settled(workload_) : nullptr;
  std::deque<Team> teams_;
  std::deque<Thread> threads_;
  std::vector<Queue> queues_;
  std::map<std::pair<std::int32_t, int>, Lock> gils_;
  std::map<std::uint32_t, Lock> locks_;
  std::map<std::uint32_t, Line> meetings_;
  std::map<std::int32_t, double> devices_;  // when each process's is free
  std::size_t tasks_left_ = 0;
  std::array<double, kSlices> marks_{};
};

}  // namespace
}  // namespace engine

Outcome simulate(const Workload& workload) { return engine::Engine(workload).run(); }

}  // namespace stallwatch::replay
