#include "inference/bench/load.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "analysis/units.hpp"
#include "events/clock.hpp"

namespace stallwatch::inference {
namespace {

// Generates Poisson arrivals. Each gap is drawn on demand, so no rate needs memory.
class Schedule {
 public:
  Schedule(Nanos begin, double per_second, std::uint64_t seed)
      : random_(seed), gap_(per_second / kSecond), begin_(begin), offset_(gap_(random_)) {}

  [[nodiscard]] Nanos next() const { return begin_ + static_cast<Nanos>(offset_); }
  Nanos take() {
    const Nanos due = next();
    offset_ += gap_(random_);
    return due;
  }

 private:
  std::mt19937_64 random_;
  std::exponential_distribution<double> gap_;
  Nanos begin_;
  double offset_;
};

}  // namespace

Load::Load(Model& model, const SessionConfig& setting)
    : model_(model), setting_(setting), inputs_(model.synthetic_inputs(setting.batch)), views_(views_of(inputs_)) {
  closed_loop(0, 1);
}

// A smaller batch uses the first rows of the full one.
void Load::run(std::int64_t batch) const {
  if (batch == setting_.batch) {
    model_.run(views_);
    return;
  }
  std::vector<Tensor> part;
  for (const Tensor& input : inputs_) {
    part.emplace_back(input.name, input.type, input.shape, input.data);
    if (is_batched(*std::ranges::find(model_.signature->inputs, input.name, &TensorSpec::name)))
      part.back().shape.front() = batch;
  }
  model_.run(views_of(part));
}

Window Load::in_threads(const std::function<void(Window&)>& work) const {
  const Nanos began = monotonic_now();
  std::vector<std::future<Window>> threads;
  threads.reserve(static_cast<std::size_t>(setting_.sessions));
  for (std::int64_t i = 0; i < setting_.sessions; ++i) {
    threads.push_back(std::async(std::launch::async, [&] {
      Window own;
      work(own);
      return own;
    }));
  }
  Window all;
  for (auto& thread : threads) {
    const Window own = thread.get();
    all.runs += own.runs;
    all.busy_ns += own.busy_ns;
    all.per_s += own.per_s;
    all.latencies.merge(own.latencies);
  }
  all.length_ns = monotonic_now() - began;
  return all;
}

Window Load::closed_loop(Nanos length, std::int64_t fewest_runs) {
  const Nanos end = monotonic_now() + length;
  return in_threads([&](Window& own) {
    const Nanos began = monotonic_now();
    Nanos now = began;
    for (; now < end || own.runs < fewest_runs; ++own.runs) {
      run(setting_.batch);
      const Nanos before = std::exchange(now, monotonic_now());
      own.latencies.add(now - before);
    }
    own.busy_ns = now - began;
    own.per_s = ratio(own.runs * setting_.batch, seconds(own.busy_ns));
  });
}

Window Load::open_loop(Nanos length, double per_second) {
  const Nanos began = monotonic_now();
  const Nanos first_due = began - backlog_ns_;
  Schedule schedule(first_due, per_second, ++windows_);
  std::mutex mutex;
  std::int64_t served = 0;
  Window window = in_threads([&](Window& own) {
    prctl(PR_SET_TIMERSLACK, 1);  // Otherwise each sleep ends 50 µs late, which would count as latency.
    for (std::vector<Nanos> due;; due.clear()) {
      {
        // The thread that holds the lock is the next free one, and waits for the next request.
        const std::lock_guard lock(mutex);
        if (served > 0 && std::max(schedule.next(), monotonic_now()) >= began + length) return;
        std::this_thread::sleep_for(std::chrono::nanoseconds(schedule.next() - monotonic_now()));
        const Nanos now = std::max(monotonic_now(), schedule.next());
        while (std::ssize(due) < setting_.batch && schedule.next() <= now) due.push_back(schedule.take());
        served += std::ssize(due);
      }
      const Nanos before = monotonic_now();
      run(std::ssize(due));
      const Nanos now = monotonic_now();
      for (const Nanos time : due) own.latencies.add(now - time);
      own.busy_ns += now - before;
      ++own.runs;
    }
  });
  // The number of arrivals is random, so the achieved rate is judged by how far the schedule advanced.
  const Nanos late = std::max<Nanos>(began + length - schedule.next(), 0);
  window.per_s = late * 10 > length ? ratio(served, seconds(window.length_ns)) : per_second;
  backlog_ns_ = late;
  return window;
}

}  // namespace stallwatch::inference
