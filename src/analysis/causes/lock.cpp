// The limiting stage spends its time waiting for a lock that another thread holds.
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_lock(const Limit& limit) {
  constexpr double kMuchOfItsTime = 0.3;
  const TimeSplit& time = limit.stage.time;
  const double waited = ratio(time.lock, time.busy());
  if (waited < kMuchOfItsTime && limit.proof.cause != "lock") return std::nullopt;
  return Diagnosis{
      .cause = "lock",
      .target = "lock",
      .summary = std::format("A lock holds the job back: {} waits while another thread has it.", limit.stage.name),
      .evidence = std::format("{}{} waited for a lock for {} of its working time.", limit.queue_evidence(),
                              limit.stage.name, format_percent(waited)),
      .remedy =
          "Do less while holding the lock, or give each thread its own copy of what it guards. If it is a semaphore, "
          "let more in.",
      .lost_share = time.lock};
}

}  // namespace stallwatch
