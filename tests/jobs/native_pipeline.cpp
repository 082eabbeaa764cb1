// Two stages over a queue of its own, with the C++ header. With an argument, it instead floods its ring.
#include <stallwatch/stallwatch.hpp>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

namespace {

class Queue {
 public:
  void put() {
    std::unique_lock lock(mutex_);
    if (!tells_waits_) changed_.wait(lock, [&] { return depth_ < kCapacity; });
    if (depth_ == kCapacity) {
      const auto wait = probe_.waiting_for_room();
      changed_.wait(lock, [&] { return depth_ < kCapacity; });
    }
    probe_.put(++depth_);
    changed_.notify_all();
  }

  void get() {
    std::unique_lock lock(mutex_);
    if (!tells_waits_) changed_.wait(lock, [&] { return depth_ > 0; });
    if (depth_ == 0) {
      const auto wait = probe_.waiting_for_item();
      changed_.wait(lock, [&] { return depth_ > 0; });
    }
    probe_.get(--depth_);
    changed_.notify_all();
  }

 private:
  static constexpr std::uint32_t kCapacity = 4;
  const bool tells_waits_ = std::getenv("ONLY_PUT_AND_GET") == nullptr;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint32_t depth_ = 0;
  stallwatch::QueueProbe probe_{kCapacity};
};

void flood() {
  for (int i = 0; i < 1'000'000; ++i) STALLWATCH_SPAN("flood");
}

void run_pipeline() {
  constexpr int kItems = 150;
  Queue queue;
  std::thread source([&] {
    stallwatch::stage("decode");
    for (int item = 0; item < kItems; ++item) queue.put();
  });
  stallwatch::stage("upload");
  for (int item = 0; item < kItems; ++item) {
    queue.get();
    STALLWATCH_SPAN("send");
    std::this_thread::sleep_for(std::chrono::milliseconds(8));
    stallwatch::log("sent", item);
    stallwatch::step(2);
  }
  source.join();
  for (int round = 0; round < 5; ++round) {
    std::vector<std::thread> brief(40);
    for (auto& thread : brief) thread = std::thread([] { STALLWATCH_SPAN("brief"); });
    for (auto& thread : brief) thread.join();
  }
}

}  // namespace

int main(int argc, char** /*argv*/) { argc > 1 ? flood() : run_pipeline(); }
