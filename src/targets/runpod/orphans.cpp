#include "targets/runpod/orphans.hpp"

#include <thread>

#include "base/error.hpp"
#include "runs/remote.hpp"
#include "targets/remote_state.hpp"

namespace stallwatch::targets {

std::vector<Pod> find_orphaned_pods(const std::filesystem::path& home) {
  if (!RunPod::has_key()) return {};
  auto pods = RunPod(RunPod::address(), 3, 2).own_pods();
  std::error_code has_no_runs;
  for (const auto& entry : std::filesystem::directory_iterator(home, has_no_runs)) {
    const auto machine = read_machine(entry);
    if (!machine || !machine->is_rented() || !machine->is_billing()) continue;
    const RemoteState remote = RemoteState::load(entry);
    std::erase_if(pods,
                  [&](const Pod& pod) { return pod.id == remote.machine.id || pod.name == remote.spec.asked_pod; });
  }
  return pods;
}

void remove_orphaned_pod(const Pod& pod) {
  constexpr int kMostPolls = 30;
  const RunPod api(RunPod::address(), 30);
  for (int poll = 0; poll < kMostPolls; ++poll) {
    api.remove(pod.id);
    if (!api.find(pod.id)) return;
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  throw Error("RunPod agreed to delete " + pod.name + ", but still lists it");
}

}  // namespace stallwatch::targets
