// The GPU idles while the host does something else.
#include <algorithm>
#include <format>

#include "analysis/device/losses/losses.hpp"
#include "analysis/training/rules.hpp"

namespace stallwatch {

std::optional<Finding> find_host_work(const DeviceCase& seen) {
  if (seen.idle(Idle::host) < 0.2) return std::nullopt;
  Finding finding = seen.finding("stage_cpu", seen.idle(Idle::host), "idles while the host does other work");
  const StageReport* trainer = seen.records.loop != nullptr ? seen.records.loop->stage(kTrainer) : nullptr;
  if (trainer != nullptr && trainer->time.outside >= seen.idle(Idle::host) / 2) finding.cause = "stage_wait";
  finding.target = seen.records.loop != nullptr ? kTrainer : "main";
  const auto& by_phase = seen.view.timed->host_work_ns;
  const auto phase = static_cast<Phase>(std::ranges::max_element(by_phase) - by_phase.begin());
  finding.evidence = std::format("The host launches nothing for over a millisecond at a time{}.",
                                 seen.records.loop == nullptr ? ""
                                 : phase == Phase::other      ? ", mostly outside the model"
                                                              : std::format(", mostly in {}", name_of(phase)));
  finding.remedy =
      phase != Phase::other
          ? "Look there for work on the CPU, such as a Python loop or a tensor left on the host."
          : "Do that work less often or on another thread. If it makes the batches, use a DataLoader with workers.";
  finding.line = seen.line_in(phase);
  return finding;
}

}  // namespace stallwatch
