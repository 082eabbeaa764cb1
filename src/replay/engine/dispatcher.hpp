// Decides when each simulated thread continues: once the cores have served it, its sleep is over, or it has the GIL.
#pragma once

#include <queue>
#include <utility>

#include "replay/engine/state.hpp"

namespace stallwatch::replay::engine {

class Dispatcher {
 public:
  explicit Dispatcher(const Workload& workload)
      : workload_(workload), cores_(workload.free_cores(), workload.quota, workload.stickiness) {}

  WaitList ready;

  [[nodiscard]] double now() const { return cores_.now(); }
  [[nodiscard]] double queued_s() const { return cores_.queued_s() + misplaced_s_; }

  // Advances to the next timer and fires it. Returns false if none is set.
  bool fire_next_timer() {
    const ByClass service{next_of(computing_[kCommon]), next_of(computing_[kSticky])};
    const double time = next_of(sleeping_);
    if (std::ranges::min(service) == kNever && time == kNever) return false;
    const auto served = cores_.advance(service, time);
    Timers& timers = served ? computing_[*served] : sleeping_;
    const Timer timer = timers.top();
    timers.pop();
    if (timer.thread == nullptr) {
      interrupt(*timer.gil->holder);
    } else if (timer.thread->state == nullptr) {
      set_load(*timer.thread, 0);
    } else if (served || !misplace(*timer.thread)) {
      ready.push_back(timer.thread);
    }
    return true;
  }

  void set_load(Thread& thread, double load) {
    cores_.add_load(thread.core_class, load - std::exchange(thread.load, load));
  }

  void compute(Thread& thread, double seconds, double width) {
    set_load(thread, width);
    thread.served_at = cores_.service(thread.core_class) + (seconds / width);
    computing_[thread.core_class].push(
        {.at = thread.served_at, .order = ++timers_, .thread = &thread, .turn = ++thread.turn});
  }

  void sleep_until(Thread& thread, double time, double load = 0) {
    set_load(thread, load);
    sleeping_.push({.at = time, .order = ++timers_, .thread = &thread, .turn = ++thread.turn});
  }

  void block(Thread& thread, WaitList& waiters) {
    set_load(thread, thread.state->worker_pool->idle_width);
    thread.blocked_at = cores_.now();
    waiters.push_back(&thread);
  }

  void wake_first(WaitList& waiters, double after_s = 0) {
    Thread& thread = *waiters.front();
    waiters.pop_front();
    sleep_until(thread, cores_.now() + std::max(after_s, wake_s_), thread.load);
  }

  bool take_gil(Thread& thread) {
    Lock* gil = thread.gil;
    if (gil != nullptr && gil->holder == nullptr) gil->holder = &thread;
    if (gil == nullptr || gil->holder == &thread) return true;
    set_load(thread, 0);
    if (gil->waiting.empty()) start_switch_timer(*gil);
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
    if (!gil->waiting.empty()) start_switch_timer(*gil);
    if (workload_.lateness == 0) return ready.push_back(gil->holder);
    gil->holder->wakes_on_time = true;
    sleep_until(*gil->holder, cores_.now() + (workload_.lateness * std::min(wake_s_, kSwitchInterval / 5)));
  }

 private:
  static constexpr double kSwitchInterval = 0.005;  // This is CPython's default.
  static constexpr double kSlice = 0.003;           // This is Linux's time slice.
  static constexpr double kIdleExit = 0.0003;       // An idle core of a virtual machine takes this long to wake.

  // A timer is for a thread, or else for a GIL's switch. It is void once their turn has moved on.
  struct Timer {
    double at = 0;
    std::uint64_t order = 0;
    Thread* thread = nullptr;
    Lock* gil = nullptr;
    unsigned turn = 0;

    [[nodiscard]] bool is_void() const { return turn != (thread != nullptr ? thread->turn : gil->turn); }
    bool operator>(const Timer& other) const { return std::pair{at, order} > std::pair{other.at, other.order}; }
  };
  using Timers = std::priority_queue<Timer, std::vector<Timer>, std::greater<>>;

  static double next_of(Timers& timers) {
    while (!timers.empty() && timers.top().is_void()) timers.pop();
    return timers.empty() ? kNever : timers.top().at;
  }

  // A thread that wakes waits for its share of what the running one has left of its slice, or of the time
  // that an idle core needs to come up.
  bool misplace(Thread& thread) {
    if (std::exchange(thread.wakes_on_time, false) || workload_.misplacement == 0 || thread.load > 0 ||
        !cores_.has_one_idle())
      return false;
    const auto left_in = [&](CoreClass core_class) {
      return next_of(computing_[core_class]) - cores_.service(core_class);
    };
    const double left = std::min(left_in(kCommon), left_in(kSticky));
    const double delay_s = workload_.misplacement * (left == kNever ? kIdleExit : std::min(left, kSlice));
    misplaced_s_ += delay_s;
    sleep_until(thread, cores_.now() + delay_s);
    return thread.wakes_on_time = true;
  }

  void start_switch_timer(Lock& gil) {
    sleeping_.push({.at = cores_.now() + kSwitchInterval, .order = ++timers_, .gil = &gil, .turn = gil.turn});
  }

  void interrupt(Thread& thread) {
    thread.interrupted_s = thread.served_at - cores_.service(thread.core_class);
    ++thread.turn;
    drop_gil(thread);
    take_gil(thread);
  }

  const Workload& workload_;
  Cores cores_;
  double wake_s_ = std::lerp(workload_.wake_s, std::max(workload_.wake_s, workload_.mean_wake_s), workload_.lateness);
  std::array<Timers, 2> computing_;  // Each class has its own, ordered by service.
  Timers sleeping_;                  // These are ordered by time.
  std::uint64_t timers_ = 0;
  double misplaced_s_ = 0;
};

}  // namespace stallwatch::replay::engine
