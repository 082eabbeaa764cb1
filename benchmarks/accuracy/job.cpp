// Runs a generated job on queues of its own, and prints its tasks a second. With no file it prints what work costs.
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <stallwatch/mutex.hpp>
#include <thread>

namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void compute(double rounds) {
  std::uint64_t state = 1;
  for (auto left = static_cast<std::int64_t>(rounds); left > 0; --left) {
    state = (state * state) + 12345;
    asm volatile("" : "+r"(state));
  }
}

std::vector<std::uint64_t>& far_memory() {
  static std::vector<std::uint64_t> words(std::size_t{1} << 25, 1);
  return words;
}

// Reads one word of each cache line.
void stream(double lines) {
  static std::atomic<std::size_t> next;
  const auto& words = far_memory();
  const auto count = static_cast<std::size_t>(lines);
  std::uint64_t sum = 0;
  for (std::size_t first = next.fetch_add(count), at = 0; at < count; ++at) sum += words[(first + at) * 8 % (1U << 25)];
  asm volatile("" : : "r"(sum));
}

Json calibrate() {
  const auto rate = [](void (*work)(double), double amount) {
    double best = 0;
    for (int tries = 0; tries < 5; ++tries) {
      const auto began = Clock::now();
      work(amount);
      best = std::max(best, amount / Seconds(Clock::now() - began).count());
    }
    return best;
  };
  const double computing = rate(compute, 1e7);
  return {{"cpu", computing}, {"locked", computing}, {"memory", rate(stream, 4e6)}};
}

// stallwatch::Channel neither drops nor polls.
class Queue {
 public:
  Queue(const std::string& name, std::uint32_t capacity, std::uint32_t tokens)
      : channel_(stallwatch_channel_make(stallwatch::intern(name), capacity, 0)), capacity_(capacity), size_(tokens) {}

  bool move(stallwatch_wait side, bool may_wait) {
    const bool is_put = side == STALLWATCH_WAIT_PUT;
    const auto is_possible = [&] { return is_put ? size_ < capacity_ : size_ > 0; };
    std::unique_lock lock(mutex_);
    if (!is_possible() && !may_wait) {
      stallwatch_miss(side, &channel_);
      return false;
    }
    if (!is_possible()) {
      const stallwatch::Wait wait(side, &channel_);
      (is_put ? room_ : items_).wait(lock, is_possible);
    }
    const std::uint32_t depth = is_put ? ++size_ : --size_;
    lock.unlock();
    (is_put ? stallwatch_put : stallwatch_get)(&channel_, 1, depth);
    (is_put ? items_ : room_).notify_one();
    return true;
  }

 private:
  stallwatch_channel channel_;
  std::uint32_t capacity_;
  std::uint32_t size_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable items_;
};

// As a library's: its threads tell stallwatch nothing, and the caller works too. It lives as long as the process.
class Pool {
 public:
  Pool(int threads, bool spins) {
    for (int made = 0; made < threads; ++made) {
      std::thread([this, spins] {
        for (;;) {
          if (!spins) left_.wait(0);
          take_chunks();
        }
      }).detach();
    }
  }

  void share(double rounds) {
    chunk_ = rounds / kChunks;
    undone_ = kChunks;
    left_ = kChunks;
    left_.notify_all();
    take_chunks();
    for (int undone = undone_; undone != 0; undone = undone_) undone_.wait(undone);
  }

 private:
  static constexpr int kChunks = 16;

  void take_chunks() {
    for (int left = left_; left > 0; left = left_) {
      if (!left_.compare_exchange_weak(left, left - 1)) continue;
      compute(chunk_);
      if (--undone_ == 0) undone_.notify_all();
    }
  }

  std::atomic<double> chunk_;
  std::atomic<int> left_;
  std::atomic<int> undone_;
};

class Running {
 public:
  explicit Running(Json job)
      : job_(std::move(job)),
        barrier_(std::ranges::count_if(job_["stages"], [](const Json& stage) { return stage["meets"] == true; })) {
    for (const auto& [name, capacity] : job_["capacities"].items())
      queues_.try_emplace(name, name, capacity, job_["tokens"].value(name, 0U));
    if (job_["stages"][0]["work"].contains("memory")) far_memory();
  }

  double run() {
    began_ = Clock::now();
    std::vector<std::jthread> workers;
    for (const Json& stage : job_["stages"]) {
      std::atomic<int>& next = next_tasks_.emplace_back(0);
      for (int replica = 0; replica < stage["replicas"]; ++replica) {
        Pool* pool = stage["pool"] > 0 ? &pools_.emplace_back(stage["pool"].get<int>() - (stage["pool_spins"] ? 0 : 1),
                                                              stage["pool_spins"])
                                       : nullptr;
        workers.emplace_back([this, &stage, &next, pool] { serve(stage, next, pool); });
        if (stage["drops"]) workers.back().detach();
      }
    }
    const stallwatch::Wait all(STALLWATCH_WAIT_JOIN);
    workers.clear();
    return (job_["stages"].back()["tasks"].get<double>() - 1) / Seconds(Clock::now() - first_done_).count();
  }

 private:
  void work(const Json& stage, std::size_t task, Pool* pool) {
    for (const auto& [kind, costs] : stage["work"].items()) {
      const double amount = costs[task].get<double>() * job_["rates"].value(kind, 1.0);
      std::unique_lock lock(lock_, std::defer_lock);
      if (kind == "locked" && job_["shares_lock"]) lock.lock();
      if (kind == "sleep") {
        std::this_thread::sleep_for(Seconds(amount));
      } else if (pool != nullptr) {
        pool->share(amount);
      } else {
        (kind == "memory" ? stream : compute)(amount);
      }
    }
  }

  void serve(const Json& stage, std::atomic<int>& next, Pool* pool) {
    stallwatch::stage(stage["name"].get<std::string>());
    const int tasks = stage["tasks"];
    for (int number = next++; stage["drops"] || number < tasks; number = next++) {
      const int task = number % tasks;
      if (stage["period"] > 0) std::this_thread::sleep_until(began_ + Seconds(task * stage["period"].get<double>()));
      for (int taken = 0; taken < stage["takes"]; ++taken) {
        for (const std::string name : stage["inputs"]) {
          while (!queues_.at(name).move(STALLWATCH_WAIT_GET, !stage["polls"])) compute(2000);
        }
      }
      work(stage, task, pool);
      if (stage["emits"].empty() || stage["emits"][task] == 1) {
        for (const std::string name : stage["outputs"]) queues_.at(name).move(STALLWATCH_WAIT_PUT, !stage["drops"]);
      }
      if (stage["meets"]) {
        STALLWATCH_SPAN("barrier");
        const stallwatch::Wait others(STALLWATCH_WAIT_CONDITION);
        barrier_.arrive_and_wait();
      }
      if (&stage == &job_["stages"].back()) std::call_once(first_, [&] { first_done_ = Clock::now(); });
    }
  }

  const Json job_;
  std::map<std::string, Queue> queues_;
  std::deque<Pool> pools_;
  std::deque<std::atomic<int>> next_tasks_;
  stallwatch::Mutex lock_;
  std::barrier<> barrier_;
  std::once_flag first_;
  Clock::time_point began_;
  Clock::time_point first_done_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cout << calibrate() << '\n';
    return 0;
  }
  Running running(Json::parse(std::ifstream(argv[1])));
  std::cout << running.run() << '\n' << std::flush;
  _exit(0);  // pools and dropping sources are still at work
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
