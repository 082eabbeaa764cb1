// The limiting stage waits for something outside the job.
#include <algorithm>
#include <array>
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/time_split.hpp"
#include "base/text.hpp"

namespace stallwatch {

namespace {

struct Wait {
  Activity activity;
  const char* words;
  const char* remedy;  // "{}" is the stage
};

constexpr std::array kWaits{
    Wait{Activity::sleep, "it sleeps",
         "Shorten or remove the sleep in {0}, or run more replicas of it so that they overlap."},
    Wait{Activity::disk, "it waits for files",
         "Move its files to a faster or local disk, or run more replicas of {0} so that the waits overlap."},
    Wait{Activity::network, "it waits for a socket, device or timer",
         "Batch the requests of {0}, or run more replicas of it so that the waits overlap."},
    Wait{Activity::pipe, "it waits for a pipe or terminal",
         "Speed up the program at the other end of the pipe that {0} uses."},
    Wait{Activity::child, "it waits for a child process",
         "Speed up the program that {0} starts, or run several at once."},
    Wait{Activity::other, "it waits rather than computes",
         "Find what {0} waits for, or run more replicas of it so that the waits overlap."},
};

// With no samples, a wait in a process that keeps one core busy may as well be for the GIL.
bool may_be_the_gil(const Limit& limit) {
  return !limit.stage.sampled && limit.cores_used() - limit.stage.cores_used > 0.3 && limit.stage.time.computing > 0.15;
}

}  // namespace

std::optional<Diagnosis> diagnose_stage_wait(const Limit& limit) {
  const StageReport& stage = limit.stage;
  const auto on_threads = off_core_share(limit.totals, Activity::thread);
  if (on_threads ? *on_threads > 0.5 : may_be_the_gil(limit)) return std::nullopt;

  const Wait& wait = on_threads ? *std::ranges::max_element(
                                      kWaits, {}, [&](const Wait& each) { return limit.totals.seen(each.activity); })
                                : kWaits.back();
  return Diagnosis{
      .cause = "stage_wait",
      .target = stage.name,
      .summary = std::format("{} sets the pace: {}.", stage.name, wait.words),
      .evidence = std::format("{}It waited for {} of the time and computed for {}.", limit.queue_evidence(),
                              format_percent(stage.time.outside), format_percent(stage.time.computing)),
      .remedy = std::vformat(wait.remedy, std::make_format_args(stage.name)),
      .lost_share = std::min(stage.time.outside, limit.room_to_gain())};
}

}  // namespace stallwatch
