#include "analysis/facts/time_split.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>

#include "analysis/facts/graph.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

using OwnLinks = std::span<const LinkTotals* const>;

// A consumer that empties its input and then works looks as if it polled, but that input fills up meanwhile.
double room_in_input(OwnLinks links, const Totals& stretch) {
  double room = 1;
  for (const LinkTotals* link : links) {
    if (link->missed_gets == 0) continue;
    const auto channel = std::ranges::lower_bound(stretch.channels, link->channel, {}, &ChannelTotals::id);
    if (channel == stretch.channels.end() || channel->id != link->channel || channel->capacity <= 0) continue;
    room = std::min(room, 1 - (ratio(channel->item_ns, stretch.covered_ns) / static_cast<double>(channel->capacity)));
  }
  return std::max(room, 0.0);
}

// It tries again at once, so its polling shows as CPU time.
bool spins(const StageTotals& stage, OwnLinks links) {
  double misses = 0;
  for (const LinkTotals* link : links) misses += static_cast<double>(link->missed_gets + link->missed_puts);
  return misses * 20 * kMicrosecond > static_cast<double>(stage.polling_input_ns + stage.polling_output_ns);
}

// Takes up to `share` out of the split's busy time, and returns how much.
double take_polling(TimeSplit& split, double share, bool is_spinning) {
  double taken = 0;
  for (double* part : {&split.outside, &split.gil, &split.core_wait, &split.computing}) {
    const double amount = std::clamp(share - taken, 0.0, std::max(*part, 0.0));
    *part -= amount;
    taken += amount;
    if (!is_spinning) break;
  }
  return taken;
}

// A queue may tell its puts and gets and not its waits. Then a wait for another thread is one for that queue, as far as
// it was empty or full.
void infer_queue_waits(TimeSplit& split, double on_threads, OwnLinks links, const Totals& stretch) {
  const auto tells_waits = [&](const LinkTotals& link) {
    const StageTotals* end = find_stage(stretch, link.stage);
    return end != nullptr && end->waited(WaitReason::get) + end->waited(WaitReason::put) + end->polling_input_ns > 0;
  };
  double empty = 0;
  double full = 0;
  for (const LinkTotals* own : links) {
    const LinkTotals& link = *own;
    const auto channel = std::ranges::lower_bound(stretch.channels, link.channel, {}, &ChannelTotals::id);
    if (channel == stretch.channels.end() || channel->id != link.channel ||
        std::ranges::any_of(std::ranges::equal_range(stretch.links, link.channel, {}, &LinkTotals::channel),
                            tells_waits))
      continue;
    if (link.gets > 0) empty = std::max(empty, 1 - ratio(channel->nonempty_ns, stretch.covered_ns));
    if (link.puts > 0) full = std::max(full, ratio(ratio(channel->item_ns, stretch.covered_ns), channel->capacity));
  }
  const double waiting = std::min({on_threads, split.outside, empty + full});
  split.starved += waiting * ratio(empty, empty + full);
  split.blocked += waiting * ratio(full, empty + full);
  split.outside -= waiting;
}

}  // namespace

std::optional<double> off_core_share(const StageTotals& stage, Activity activity) {
  const Nanos off_core = std::ranges::fold_left(stage.seen_ns, Nanos{0}, std::plus{}) - stage.seen(Activity::python) -
                         stage.seen(Activity::native);
  return off_core > 0 ? std::optional(ratio(stage.seen(activity), off_core)) : std::nullopt;
}

TimeSplitter::TimeSplitter(const Totals& stretch) : stretch_(stretch) {
  for (const LinkTotals& link : stretch.links) links_.push_back(&link);
  std::ranges::sort(links_, {}, &LinkTotals::stage);
}

TimeSplit TimeSplitter::operator()(const StageTotals& stage) const {
  const OwnLinks links = std::ranges::equal_range(links_, stage.name, {}, &LinkTotals::stage);
  const double whole =
      static_cast<double>(std::max<std::int64_t>(stage.replicas, 1)) * static_cast<double>(stretch_.covered_ns);
  const auto share = [&](Nanos time) { return std::clamp(ratio(time, whole), 0.0, 1.0); };
  const auto seen = [&](Activity activity) { return off_core_share(stage, activity).value_or(0); };

  TimeSplit split{.lock = share(stage.waited(WaitReason::lock)),
                  .starved = share(stage.waited(WaitReason::get) + stage.waited(WaitReason::future)),
                  .blocked = share(stage.waited(WaitReason::put))};
  const double awake = share(stage.alive_ns - std::ranges::fold_left(stage.wait_ns, Nanos{0}, std::plus{}));
  split.device = std::min(share(stage.device_wait_ns), awake);
  const double working = awake - split.device;
  // Waking from a recorded wait also queues for a core, so the run queue gets only what is left.
  split.computing = std::min(share(stage.cpu_ns - stage.device_wait_ns), working);
  split.core_wait = std::min(share(stage.run_queue_ns), working - split.computing);
  const double off_core = working - split.computing - split.core_wait;
  split.gil = off_core * seen(Activity::gil);
  split.outside = off_core - split.gil;

  split.starved += off_core * seen(Activity::requests);
  split.outside -= off_core * seen(Activity::requests);

  // Waiting for its own helpers is work, as far as they were at work.
  const double may_be_on_helpers = split.outside - (off_core * (seen(Activity::sleep) + seen(Activity::disk)));
  const Nanos helper_ns = stage.helper_cpu_ns + stage.helper_run_queue_ns;
  const double on_helpers = std::clamp(may_be_on_helpers, 0.0, share(helper_ns));
  split.computing += on_helpers * ratio(stage.helper_cpu_ns, helper_ns);
  split.core_wait += on_helpers * ratio(stage.helper_run_queue_ns, helper_ns);
  split.outside -= on_helpers;

  // With no hooks, these are the only sign of a wait for another part of the job.
  if (stage.sampled != 0) {
    split.outside -= off_core * (seen(Activity::thread) + seen(Activity::child) + seen(Activity::pipe));
    split.outside = std::max(split.outside, 0.0);
  } else if (stage.polling_input_ns + stage.polling_output_ns > 0) {
    const bool is_spinning = spins(stage, links);
    split.starved += take_polling(split, share(stage.polling_input_ns) * room_in_input(links, stretch_), is_spinning);
    split.blocked += take_polling(split, share(stage.polling_output_ns), is_spinning);
  } else if (stage.on_channel != 0) {
    infer_queue_waits(split, off_core * off_core_share(stage, Activity::thread).value_or(1), links, stretch_);
  }
  split.idle = std::max(1 - split.busy() - split.starved - split.blocked, 0.0);
  return split;
}

}  // namespace stallwatch
