// The losses that a device's own timeline shows.
#include <algorithm>
#include <format>

#include "analysis/device/rules.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

struct Case {
  const DeviceView& view;
  const DeviceRecords& records;

  [[nodiscard]] double idle(Idle why) const { return view.shares.idle_for(why); }
  [[nodiscard]] Finding finding(const char* cause, double share, std::string_view what) const {
    return {.cause = cause,
            .target = "gpu",
            .lost_s = share * view.length_s,
            .summary = std::format("{} {}, {} of the time.", view.label, what, format_percent(share))};
  }
  [[nodiscard]] std::optional<BlamedLine> line_in(Phase phase) const {
    const RankTotals* rank = find_rank(records.whole, view.rank);
    return records.loop != nullptr && rank != nullptr ? records.loop->line_in(*rank, phase) : std::nullopt;
  }
  // Of the work of these kinds on the device.
  [[nodiscard]] WorkTotals sum_work(std::initializer_list<Work> kinds, std::string_view word = "") const {
    WorkTotals sum;
    for (const WorkTotals& row : view.totals.work) {
      if (row.rank == view.rank && row.device == view.timed->device && std::ranges::contains(kinds, row.work) &&
          row.name.contains(word))
        merge(sum, row);
    }
    return sum;
  }
};

std::optional<Finding> find_sync(const Case& seen) {
  if (seen.idle(Idle::sync) < 0.1) return std::nullopt;
  Finding finding = seen.finding("device_sync", seen.idle(Idle::sync), "idles after the host has waited for it");
  finding.evidence = "The host blocks until the GPU has caught up, and only then prepares its next work.";
  const auto& ranges = seen.records.whole.ranges;
  const auto longest = std::ranges::max_element(
      ranges, {}, [](const RangeTotals& range) { return range.domain == kDeviceWaits ? range.total_ns : 0; });
  if (longest != ranges.end() && longest->domain == kDeviceWaits) {
    finding.evidence += std::format(" It waits longest at {}: {} each time.", longest->name,
                                    format_milliseconds(ratio(longest->total_ns, longest->count) / kMillisecond));
  }
  finding.remedy =
      "Read values such as loss.item() every few dozen steps, and copy with non_blocking=True from pinned memory.";
  return finding;
}

std::optional<Finding> find_launch(const Case& seen) {
  if (seen.idle(Idle::launch) < 0.2) return std::nullopt;
  Finding finding = seen.finding("launch", seen.idle(Idle::launch), "waits for the host to launch its kernels");
  const WorkTotals kernels = seen.sum_work({Work::kernel});
  finding.evidence =
      kernels.count > 0
          ? std::format("Its kernels take {} each, and one comes every {}.",
                        format_milliseconds(ratio(kernels.total_ns, kernels.count) / kMillisecond),
                        format_milliseconds(ratio(seen.view.timed->span_ns, kernels.count) / kMillisecond))
          : "It finishes forward, backward or the optimizer as fast as the host can issue them.";
  finding.remedy = "Launch fewer, larger kernels: bigger batches, torch.compile or CUDA graphs, and a fused optimizer.";
  return finding;
}

std::optional<Finding> find_transfer(const Case& seen) {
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

// That of the rank which comes last, and so waits for no other.
std::optional<Finding> find_exposed_communication(const Case& seen) {
  double share = seen.view.shares.exposed_communication;
  for (const DeviceShares& other : seen.view.others) share = std::min(share, other.exposed_communication);
  if (share < 0.15) return std::nullopt;
  Finding finding = seen.finding("communication", share, "does nothing but exchange with other ranks");
  const DeviceTotals& device = *seen.view.timed;
  finding.evidence = device.timing == Timing::trace
                         ? std::format("Collectives run for {} of the time, and computing hides {} of that.",
                                       format_percent(ratio(device.communication_ns, device.span_ns)),
                                       format_percent(ratio(device.overlap_ns, device.communication_ns)))
                         : "Its stream waits that long for collectives to finish.";
  const bool lacks_ranks =
      seen.records.loop != nullptr && seen.records.loop->first().ranks > std::ssize(seen.view.others) + 1;
  if (lacks_ranks) finding.evidence += " That includes any wait for a slower rank that was not recorded.";
  finding.remedy =
      "Exchange less for each sample: use larger batches, accumulate gradients under no_sync(), or compress them.";
  return finding;
}

std::optional<Finding> find_late_rank(const Case& seen) {
  std::vector<double> waits;
  waits.reserve(seen.view.others.size());
  for (const DeviceShares& other : seen.view.others)
    waits.push_back(other.exposed_communication + other.idle_for(Idle::exchange));
  if (waits.empty() || (seen.records.loop != nullptr && !seen.records.loop->ranks_are_alike())) return std::nullopt;
  std::ranges::sort(waits);
  const double own = seen.view.shares.exposed_communication + seen.idle(Idle::exchange);
  const double others = waits[waits.size() / 2];
  if (others - own < 0.2) return std::nullopt;
  const bool is_idle = 1 - seen.view.shares.busy >= (others - own) / 2;
  const bool lacks_input = 2 * seen.idle(Idle::input) > 1 - seen.view.shares.busy;
  return Finding{.cause = "slow_rank",
                 .target = std::format("rank {}", seen.view.rank),
                 .lost_s = (others - own) * seen.view.length_s,
                 .summary = std::format("Rank {} holds the other ranks back: {}.", seen.view.rank,
                                        !is_idle      ? "its GPU computes for longer"
                                        : lacks_input ? "it waits for input"
                                                      : "its GPU waits for its host"),
                 .evidence = std::format("The others' GPUs wait in collectives for {} of the time, and its own for {}.",
                                         format_percent(others), format_percent(own)),
                 .remedy = is_idle ? "Check that rank's data, disk and cores, and what it alone does, such as logging."
                                   : "Even out the work (batch by length), and check that GPU's clock."};
}

std::optional<Finding> find_starving(const Case& seen) {
  if (seen.records.loop == nullptr || seen.idle(Idle::input) < 0.15) return std::nullopt;
  const Loop& loop = *seen.records.loop;
  const RankTotals* rank = find_rank(loop.whole, seen.view.rank);
  Finding finding = seen.finding("input", seen.idle(Idle::input), "waits for input");
  const Finding host = explain_input(loop, rank != nullptr ? *rank : loop.first());
  finding.target = host.target;
  finding.evidence = host.evidence;
  finding.line = host.line;
  finding.remedy = host.remedy;
  return finding;
}

std::optional<Finding> find_host_work(const Case& seen) {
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

constexpr std::array kDeviceRules{
    find_late_rank, find_starving, find_sync, find_launch, find_transfer, find_exposed_communication, find_host_work};

}  // namespace

std::vector<Finding> find_device_losses(const DeviceView& view, const DeviceRecords& records) {
  std::vector<Finding> findings;
  for (const auto rule : kDeviceRules) {
    if (auto finding = rule({view, records})) findings.push_back(std::move(*finding));
    if (rule == find_late_rank && !findings.empty()) break;  // what holds that rank holds only it
  }
  return findings;
}

}  // namespace stallwatch
