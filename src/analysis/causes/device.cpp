// The limiting stage waits for a device, though that wait spins on a core.
#include <format>

#include "analysis/causes/causes.hpp"
#include "base/text.hpp"

namespace stallwatch {

Finding wait_for_device(const StageReport& stage) {
  return {.cause = "device",
          .target = "gpu",
          .summary = std::format("The GPU sets the pace: {} mostly waits for it.", stage.name),
          .evidence = std::format("It waited for the device for {} of the time and computed for {}.",
                                  format_percent(stage.time.device), format_percent(stage.time.computing)),
          .remedy = "To go faster, use mixed precision, a compiled or smaller model, or a faster GPU."};
}

std::optional<Diagnosis> diagnose_device(const Limit& limit) {
  if (2 * limit.stage.time.device < limit.stage.time.busy()) return std::nullopt;
  const Finding wait = wait_for_device(limit.stage);
  return Diagnosis{.cause = wait.cause,
                   .target = wait.target,
                   .summary = wait.summary,
                   .evidence = limit.queue_evidence() + wait.evidence,
                   .remedy = wait.remedy};
}

}  // namespace stallwatch
