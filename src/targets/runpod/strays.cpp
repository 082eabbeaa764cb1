#include "targets/runpod/strays.hpp"

#include <thread>

#include "base/error.hpp"
#include "runs/remote.hpp"
#include "targets/books.hpp"

namespace stallwatch::targets {

std::vector<Pod> find_strays(const std::filesystem::path& home) {
  if (!RunPod::has_key()) return {};
  auto pods = RunPod(RunPod::address(), 3, 2).own_pods();
  std::error_code has_no_runs;
  for (const auto& entry : std::filesystem::directory_iterator(home, has_no_runs)) {
    const auto machine = read_machine(entry);
    if (!machine || !machine->is_rented() || !machine->is_billing()) continue;
    const Books books = Books::load(entry);
    std::erase_if(pods,
                  [&](const Pod& pod) { return pod.id == books.machine.id || pod.name == books.intent.asked_pod; });
  }
  return pods;
}

void remove_stray(const Pod& pod) {
  constexpr int kMostLooks = 30;
  const RunPod api(RunPod::address(), 30);
  for (int look = 0; look < kMostLooks; ++look) {
    api.remove(pod.id);
    if (!api.find(pod.id)) return;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  throw Error("RunPod agreed to delete " + pod.name + ", but still lists it");
}

}  // namespace stallwatch::targets
