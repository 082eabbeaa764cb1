// When each thread goes on: once the cores have served it, once it has slept, or once the GIL is its.
#pragma once

#include <queue>
#include <utility>

#include "replay/engine/actors.hpp"

namespace stallwatch::replay::engine {

class Agenda {
 public:
  explicit Agenda(const Workload& workload)
      : workload_(workload), cores_(workload.free_cores(), workload.quota, workload.settling) {}

  Line ready;

  [[nodiscard]] double now() const { return cores_.now(); }
  [[nodiscard]] double queued_s() const { return cores_.queued_s() + misplaced_s_; }

  // False if none is set.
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
      ready.push_back(alarm.thread);
    }
    return true;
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
    set_load(thread, thread.team->worker_pool->idle_width);
    thread.blocked_at = cores_.now();
    line.push_back(&thread);
  }

  void wake_first(Line& line, double after_s = 0) {
    Thread& thread = *line.front();
    line.pop_front();
    sleep_until(thread, cores_.now() + std::max(after_s, wake_s_), thread.load);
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
    if (workload_.lateness == 0) return ready.push_back(gil->holder);
    gil->holder->wakes_on_time = true;
    sleep_until(*gil->holder, cores_.now() + (workload_.lateness * std::min(wake_s_, kSwitchInterval / 5)));
  }

 private:
  static constexpr double kSwitchInterval = 0.005;  // CPython's
  static constexpr double kSlice = 0.003;           // Linux's
  static constexpr double kIdleExit = 0.0003;       // in a virtual machine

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

  static double next_of(Alarms& alarms) {
    while (!alarms.empty() && alarms.top().is_void()) alarms.pop();
    return alarms.empty() ? kNever : alarms.top().at;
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

  void time_the_turn(Lock& gil) {
    sleeping_.push({.at = cores_.now() + kSwitchInterval, .order = ++alarms_, .gil = &gil, .turn = gil.turn});
  }

  void interrupt(Thread& thread) {
    thread.interrupted_s = thread.served_at - cores_.service(thread.lane);
    ++thread.turn;
    drop_gil(thread);
    take_gil(thread);
  }

  const Workload& workload_;
  Cores cores_;
  double wake_s_ = std::lerp(workload_.wake_s, std::max(workload_.wake_s, workload_.mean_wake_s), workload_.lateness);
  std::array<Alarms, 2> computing_;  // by lane, and then by service
  Alarms sleeping_;                  // by time
  std::uint64_t alarms_ = 0;
  double misplaced_s_ = 0;
};

}  // namespace stallwatch::replay::engine
