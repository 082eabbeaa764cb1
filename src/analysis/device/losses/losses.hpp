// The losses that a device's own timeline shows. To add one: a file here, its line below, and its place in losses.cpp.
#pragma once

#include <algorithm>
#include <format>

#include "analysis/device/view.hpp"
#include "base/text.hpp"

namespace stallwatch {

struct DeviceCase {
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

std::optional<Finding> find_sync(const DeviceCase& seen);
std::optional<Finding> find_launch(const DeviceCase& seen);
std::optional<Finding> find_transfer(const DeviceCase& seen);
std::optional<Finding> find_exposed_communication(const DeviceCase& seen);
std::optional<Finding> find_late_rank(const DeviceCase& seen);
std::optional<Finding> find_starving(const DeviceCase& seen);
std::optional<Finding> find_host_work(const DeviceCase& seen);

}  // namespace stallwatch
