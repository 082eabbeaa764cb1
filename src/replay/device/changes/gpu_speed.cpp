// Every kernel is faster by the same factor. Copies to and from the host and collectives stay as they are.
#include "replay/device/changes.hpp"

namespace stallwatch::replay {

Rewrite speed_up_gpu(Graph& graph, const Change& change, Outlook /*outlook*/) {
  for (DeviceTask& task : graph.tasks) {
    if (task.work == Work::kernel || task.work == Work::copy || task.work == Work::fill)
      task.duration_s /= change.value;
  }
  return Rewritten{};
}

}  // namespace stallwatch::replay
