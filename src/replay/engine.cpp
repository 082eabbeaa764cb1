#include "replay/engine.hpp"

#include <deque>
#include <queue>
#include <set>
#include <utility>

#include "replay/cores.hpp"

namespace stallwatch::replay {
namespace {

constexpr double kSwitchInterval = 0.005;  // CPython's
constexpr double kSlice = 0.003;           // Linux's
constexpr double kIdleExit = 0.0003;       // in a virtual machine

struct Thread;
using Line = std::deque<Thread*>;

struct Lock {
  Thread* holder = nullptr;
  Line waiting;
  unsigned turn = 0;
};

struct Queue {
  std::int64_t capacity = 0;
  std::int64_t depth = 0;
  int producers = 0;  // still at work, as the next
  int consumers = 0;
  Line getters;
  Line putters;
};

struct Team {
  const Crew* crew = nullptr;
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

// For a thread, or else for a GIL's switch. It is void once their turn has moved on.
struct Alarm {
  double at = 0;
  std::uint64_t order = 0;
  Thread* thread = nullptr;
  Lock* gil = nullptr;
  unsigned turn = 0;

  [[nodiscard]] bool is_void() const { return turn != (thread != nullptr ? thread->turn : gil->turn); }
  bool operator>(const Alarm& other) const { return std::pair{at, order} > std::pair{other.at, other.order}; }
};
using Alarms = std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>>;

double next_of(Alarms& alarms) {
  while (!alarms.empty() && alarms.top().is_void()) alarms.pop();
  return alarms.empty() ? kNever : alarms.top().at;
}

// The one that computes clearly more than any other.
const Crew* find_settled(const Workload& workload) {
  std::vector<std::pair<double, const Crew*>> busiest{{0, nullptr}, {0, nullptr}};
  for (const Crew& crew : workload.crews) {
    double cpu_s = 0;
    for_each_op(crew, [&](const Op& op) { cpu_s += op.gil_s + (op.cpu_s / op.width); });
    busiest.emplace_back(cpu_s / crew.replicas, &crew);
  }
  std::ranges::stable_sort(busiest, std::greater{}, [](const auto& each) { return each.first; });
  return busiest[0].first > 1.25 * busiest[1].first ? busiest[0].second : nullptr;
}

class Engine {
 public:
  explicit Engine(const Workload& workload)
      : workload_(workload), cores_(workload.free_cores(), workload.quota, workload.settling) {
    for (const Channel& channel : workload.channels)
      queues_.push_back({.capacity = channel.capacity, .depth = std::min(channel.depth, channel.capacity)});
    for (const Crew& crew : workload.crews) hire(teams_.emplace_back(&crew));
  }

  Outcome run() {
    Outcome outcome;
    // The window's edges cut through items, so each thread may lack one there.
    for (std::size_t pardons = 2 * threads_.size();;) {
      for (; !ready_.empty(); ready_.pop_front()) go_on(*ready_.front());
      if (tasks_left_ == 0) break;
      if (ring_next_alarm()) continue;
      outcome.is_stuck = pardons-- == 0 || !pardon_one();
      if (outcome.is_stuck) break;
    }
    for (const Team& team : teams_)
      outcome.time_s = std::max(outcome.time_s, team.ended_s - (team.first_waits_s / team.crew->replicas));
    outcome.end_s = cores_.now();
    outcome.queued_s = cores_.queued_s() + misplaced_s_;
    double before = 0;
    for (std::size_t slice = 0; slice < kSlices; ++slice) {
      outcome.slice_s[slice] = std::max(marks_[slice] - before, 0.0);
      before += outcome.slice_s[slice];
    }
    return outcome;
  }

 private:
  void hire(Team& team) {
    const Crew& crew = *team.crew;
    for_each_op(crew, [&](const Op& op) {
      if (op.is_on_channel()) (op.act == Act::get ? team.inputs : team.outputs).insert(op.target);
    });
    for (const std::uint32_t input : team.inputs) queues_[input].consumers += crew.replicas;
    for (const std::uint32_t output : team.outputs) queues_[output].producers += crew.replicas;
    tasks_left_ += crew.needed;
    for (int replica = 0; replica < crew.replicas; ++replica) {
      Lock* gil = crew.has_gil ? &gils_[{crew.process, crew.has_own_processes ? replica : 0}] : nullptr;
      Thread* pool = crew.pool_spin.length_s > 0 ? &threads_.emplace_back() : nullptr;
      ready_.push_back(&threads_.emplace_back(&team, gil, pool, &crew == settled_ ? kSettled : kCommon));
    }
  }

  bool ring_next_alarm() {
    const ByLane service{next_of(computing_[kCommon]), next_of(computing_[kSettled])};
    const double time = next_of(sleeping_);
    if (std::ranges::min(service) == kNever && time == kNever) return false;
    const auto served = cores_.advance(service, time);
    Alarms& alarms = served ? computing_[*served] : sleeping_;
    const Alarm alarm = alarms.top();
    alarms.pop();
    if (alarm.thread == nullptr) {
      interrupt(*alarm.gil->holder);
    } else if (alarm.thread->team == nullptr) {
      set_load(*alarm.thread, 0);
    } else if (served || !misplace(*alarm.thread)) {
      ready_.push_back(alarm.thread);
    }
    return true;
  }

  // A thread that wakes waits for its share of what the running one has left of its slice, or of the time
  // that an idle core needs to come up.
  bool misplace(Thread& thread) {
    if (std::exchange(thread.wakes_on_time, false) || workload_.misplacement == 0 || thread.load > 0 ||
        !cores_.has_one_idle())
      return false;
    const auto left_in = [&](Lane lane) { return next_of(computing_[lane]) - cores_.service(lane); };
    const double left = std::min(left_in(kCommon), left_in(kSettled));
    const double delay_s = workload_.misplacement * (left == kNever ? kIdleExit : std::min(left, kSlice));
    misplaced_s_ += delay_s;
    sleep_until(thread, cores_.now() + delay_s);
    return thread.wakes_on_time = true;
  }

  bool pardon_one() {
    for (Queue& queue : queues_) {
      Line& line = queue.getters.empty() ? queue.putters : queue.getters;
      if (line.empty()) continue;
      // The item is owed, so that a true deadlock comes back.
      queue.depth += queue.getters.empty() ? line.front()->wanted : -line.front()->wanted;
      wake_first(line);
      return true;
    }
    return false;
  }

  void set_load(Thread& thread, double load) { cores_.add_load(thread.lane, load - std::exchange(thread.load, load)); }

  void compute(Thread& thread, double seconds, double width) {
    set_load(thread, width);
    thread.served_at = cores_.service(thread.lane) + (seconds / width);
    computing_[thread.lane].push(
        {.at = thread.served_at, .order = ++alarms_, .thread = &thread, .turn = ++thread.turn});
  }

  void sleep_until(Thread& thread, double time, double load = 0) {
    set_load(thread, load);
    sleeping_.push({.at = time, .order = ++alarms_, .thread = &thread, .turn = ++thread.turn});
  }

  void block(Thread& thread, Line& line) {
    set_load(thread, thread.team->crew->idle_width);
    thread.blocked_at = cores_.now();
    line.push_back(&thread);
  }

  void wake_first(Line& line, double after_s = 0) {
    Thread& thread = *line.front();
    line.pop_front();
    sleep_until(thread, cores_.now() + std::max(after_s, wake_s_), thread.load);
  }

  void time_the_turn(Lock& gil) {
    sleeping_.push({.at = cores_.now() + kSwitchInterval, .order = ++alarms_, .gil = &gil, .turn = gil.turn});
  }

  bool take_gil(Thread& thread) {
    Lock* gil = thread.gil;
    if (gil != nullptr && gil->holder == nullptr) gil->holder = &thread;
    if (gil == nullptr || gil->holder == &thread) return true;
    set_load(thread, 0);
    if (gil->waiting.empty()) time_the_turn(*gil);
    gil->waiting.push_back(&thread);
    return false;
  }

  void drop_gil(const Thread& thread) {
    Lock* gil = thread.gil;
    if (gil == nullptr || gil->holder != &thread) return;
    ++gil->turn;
    gil->holder = gil->waiting.empty() ? nullptr : gil->waiting.front();
    if (gil->holder == nullptr) return;
    gil->waiting.pop_front();
    if (!gil->waiting.empty()) time_the_turn(*gil);
    if (workload_.lateness == 0) return ready_.push_back(gil->holder);
    gil->holder->wakes_on_time = true;
    sleep_until(*gil->holder, cores_.now() + (workload_.lateness * std::min(wake_s_, kSwitchInterval / 5)));
  }

  void interrupt(Thread& thread) {
    thread.interrupted_s = thread.served_at - cores_.service(thread.lane);
    ++thread.turn;
    drop_gil(thread);
    take_gil(thread);
  }

  // Once the threads at one end have done all that the window holds, those at the other wait for them no more.
  static bool move_items(Queue& queue, Thread& thread, bool is_put) {
    const std::int64_t moved = std::clamp<std::int64_t>(
        is_put ? queue.capacity - std::max<std::int64_t>(queue.depth, 0) : queue.depth, 0, thread.wanted);
    queue.depth += is_put ? moved : -moved;
    thread.wanted -= moved;
    return thread.wanted == 0 || (is_put ? queue.consumers : queue.producers) == 0;
  }

  void serve(Queue& queue) {
    for (;;) {
      const std::int64_t before = queue.depth;
      while (!queue.getters.empty() && move_items(queue, *queue.getters.front(), false)) {
        Thread& thread = *queue.getters.front();
        if (!std::exchange(thread.has_got, true)) thread.team->first_waits_s += cores_.now() - thread.blocked_at;
        wake_first(queue.getters);
      }
      const std::int64_t between = queue.depth;
      while (!queue.putters.empty() && move_items(queue, *queue.putters.front(), true)) wake_first(queue.putters);
      if (between == before && queue.depth == before) return;
    }
  }

  bool use_channel(Thread& thread, const Op& op) {
    Queue& queue = queues_[op.target];
    const bool is_put = op.act != Act::get;
    thread.wanted = op.count;
    thread.hand_over_s = op.wait_s;
    const bool is_done = move_items(queue, thread, is_put) || op.act == Act::offer;
    if (!is_done) block(thread, is_put ? queue.putters : queue.getters);
    thread.has_got = thread.has_got || (is_done && !is_put);
    serve(queue);
    return is_done;
  }

  bool take_lock(Thread& thread, Lock& lock) {
    if (lock.holder == nullptr) lock.holder = &thread;
    if (lock.holder != &thread) block(thread, lock.waiting);
    return lock.holder == &thread;
  }

  void let_go(Lock& lock) {
    lock.holder = lock.waiting.empty() ? nullptr : lock.waiting.front();
    if (lock.holder != nullptr) wake_first(lock.waiting);
  }

  // A driver's queue is finite: the host may run one launch ahead.
  bool launch(Thread& thread, double seconds) {
    double& free_at = devices_[thread.team->crew->process];
    const double room_at = std::exchange(thread.device_started_at, std::max(free_at, cores_.now()));
    thread.device_done_at = free_at = thread.device_started_at + seconds;
    return has_come(thread, room_at, 1);
  }

  bool has_come(Thread& thread, double time, double load) {
    if (time > cores_.now()) sleep_until(thread, time, load);
    return time <= cores_.now();
  }

  void meet(Thread& thread, const Op& op) {
    Line& line = meetings_[op.target];
    block(thread, line);
    thread.late_s = workload_.lateness * op.late_s;
    if (line.size() < op.count) return;
    while (!line.empty()) wake_first(line, op.wait_s + line.front()->late_s);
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
      default: return !op.is_on_channel() || use_channel(thread, op);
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
      const Spin spin = step == 2 ? thread.team->crew->pool_spin : Spin{};
      sleep_until(*thread.pool, cores_.now() + spin.length_s, spin.threads);
    }
    const double seconds = step == 0 ? op.gil_s : step == 1 ? op.cpu_s : op.wait_s + (workload_.lateness * op.late_s);
    if (seconds <= 0) return true;
    if (step > 0) drop_gil(thread);
    if (step == 2) {
      thread.wakes_on_time = op.wait_s == 0;
      sleep_until(thread, cores_.now() + seconds);
    } else {
      compute(thread, seconds, step == 0 ? 1 : op.width);
    }
    return false;
  }

  void end_task(Thread& thread) {
    Team& team = *thread.team;
    const Task& task = *std::exchange(thread.task, nullptr);
    if (std::cmp_greater_equal(&task - team.crew->tasks.data(), team.crew->needed)) return;
    --tasks_left_;
    team.ended_s = std::max({team.ended_s, cores_.now(), thread.device_done_at});
    if (team.crew != &workload_.crews[workload_.pacer]) return;
    const double place = std::clamp(task.ended_s / workload_.length_s * kSlices, 0.0, kSlices - 1.0);
    marks_[static_cast<std::size_t>(place)] = cores_.now();
  }

  void retire(Thread& thread) {
    drop_gil(thread);
    set_load(thread, 0);
    for (const std::uint32_t input : thread.team->inputs) --queues_[input].consumers;
    for (const std::uint32_t output : thread.team->outputs) --queues_[output].producers;
    for (const auto* ends : {&thread.team->inputs, &thread.team->outputs}) {
      for (const std::uint32_t channel : *ends) serve(queues_[channel]);
    }
  }

  void go_on(Thread& thread) {
    if (const double left = std::exchange(thread.interrupted_s, 0); left > 0) {
      compute(thread, left, 1);
      return;
    }
    for (Team& team = *thread.team; thread.task != nullptr || team.next_task < team.crew->tasks.size();) {
      if (thread.task == nullptr) {
        thread.task = &team.crew->tasks[team.next_task++];
        thread.op = 0;
      }
      if (thread.hand_over_s > 0) {
        drop_gil(thread);
        sleep_until(thread, cores_.now() + std::exchange(thread.hand_over_s, 0));
        return;
      }
      if (thread.op == thread.task->ops.size()) {
        end_task(thread);
        continue;
      }
      if (thread.step == 0 && !take_gil(thread)) return;
      if (const Op& op = thread.task->ops[thread.op]; op.act == Act::work) {
        if (!work(thread, op)) return;
      } else if (++thread.op; !perform(thread, op)) {
        drop_gil(thread);
        return;
      }
    }
    retire(thread);
  }

  const Workload& workload_;
  Cores cores_;
  const Crew* settled_ = workload_.settling > 0 ? find_settled(workload_) : nullptr;
  double wake_s_ = std::lerp(workload_.wake_s, std::max(workload_.wake_s, workload_.mean_wake_s), workload_.lateness);
  std::deque<Team> teams_;
  std::deque<Thread> threads_;
  std::vector<Queue> queues_;
  std::map<std::pair<std::int32_t, int>, Lock> gils_;
  std::map<std::uint32_t, Lock> locks_;
  std::map<std::uint32_t, Line> meetings_;
  std::map<std::int32_t, double> devices_;  // when each process's is free
  Line ready_;
  std::array<Alarms, 2> computing_;  // by lane, and then by service
  Alarms sleeping_;                  // by time
  std::uint64_t alarms_ = 0;
  std::size_t tasks_left_ = 0;
  double misplaced_s_ = 0;
  std::array<double, kSlices> marks_{};
};

}  // namespace

Outcome simulate(const Workload& workload) { return Engine(workload).run(); }

}  // namespace stallwatch::replay
