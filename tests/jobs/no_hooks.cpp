// Knows nothing of stallwatch: one named thread computes for a second and a half while others wait.
#include <pthread.h>

#include <chrono>
#include <thread>

int main() {
  using namespace std::chrono_literals;
  const std::jthread timer([] { std::this_thread::sleep_for(1500ms); });
  const std::jthread encoder([] {
    pthread_setname_np(pthread_self(), "encode-1");
    for (const auto end = std::chrono::steady_clock::now() + 1500ms; std::chrono::steady_clock::now() < end;) {
    }
  });
}
