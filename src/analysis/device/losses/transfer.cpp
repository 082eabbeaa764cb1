// The GPU waits for copies.
#include <format>

#include "analysis/device/losses/losses.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

std::optional<Finding> find_transfer(const DeviceCase& seen) {
  const double share = seen.view.shares.transfer + seen.idle(Idle::transfer);
  if (share < 0.15) return std::nullopt;
  Finding finding = seen.finding("transfer", share, "waits for copies to or from the host");
  const WorkTotals copies = seen.sum_work({Work::upload, Work::download});
  const WorkTotals pageable = seen.sum_work({Work::upload, Work::download}, "Pageable");
  finding.evidence = "No kernel runs while they last.";
  if (copies.bytes > 0) {
    finding.evidence +=
        std::format(" They move {} each at {:.1f} GB/s, {} of it from or to pageable memory.",
                    format_mebibytes(mib_of_bytes(copies.bytes / copies.count)), ratio(copies.bytes, copies.total_ns),
                    format_percent(ratio(pageable.bytes, copies.bytes)));
  }
  finding.remedy =
      copies.bytes > 2 * pageable.bytes
          ? "Copy on a second stream while the GPU computes, or send less: bytes in place of floats."
          : "Use pinned memory (pin_memory=True) and non_blocking=True, or send less: bytes in place of floats.";
  return finding;
}

}  // namespace stallwatch
