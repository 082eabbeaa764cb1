#include "analysis/elsewhere.hpp"

#include <algorithm>
#include <format>

#include "analysis/parts.hpp"
#include "analysis/steady.hpp"
#include "analysis/time_split.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string describe_part(std::span<const Totals> part, Nanos whole_ns, const char* when) {
  const Totals totals = sum_of(part);
  if (totals.covered_ns < kSecond || totals.covered_ns * 4 < whole_ns) return "";
  std::string text = std::format("{} ({} of the run) came {}", format_duration(seconds(totals.covered_ns)),
                                 format_percent(ratio(totals.covered_ns, whole_ns)), when);
  if (time_in_imports(totals) * 2 > totals.covered_ns) return text + ", mostly imports.";
  const TimeSplitter split_time(totals);
  const auto busiest = std::ranges::max_element(totals.stages, {}, [&](const StageTotals& stage) {
    const TimeSplit time = split_time(stage);
    return time.busy() + time.computing;
  });
  if (busiest == totals.stages.end()) return text + ".";
  const TimeSplit time = split_time(*busiest);
  if (time.busy() < 0.5) return text + ", with every stage waiting.";
  return std::format("{}, mostly {} {}.", text, busiest->name,
                     time.outside > time.busy() / 2 ? "waiting" : "computing");
}

bool stands_still(const Totals& interval) {
  const TimeSplitter split_time(interval);
  return std::ranges::none_of(interval.links, [](const LinkTotals& link) { return link.puts + link.gets > 0; }) &&
         std::ranges::all_of(interval.stages, [&](const StageTotals& stage) {
           const TimeSplit time = split_time(stage);
           // A daemon may sleep between heartbeats. One that works for others is on a channel, and seen there.
           return time.computing < 0.05 && (time.outside < 0.05 || (stage.background != 0 && stage.on_channel == 0));
         });
}

}  // namespace

std::string describe_unjudged(std::span<const Totals> all, std::span<const Totals> steady) {
  if (steady.empty()) return "";
  const Nanos whole_ns = all.back().end_ns - all.front().begin_ns;
  const auto before = static_cast<std::size_t>(steady.data() - all.data());
  std::vector sentences{describe_part(all.first(before), whole_ns, "before this"),
                        describe_part(all.subspan(before + steady.size()), whole_ns, "after this")};
  std::erase(sentences, "");
  return join(sentences, " ");
}

std::string describe_time_after_steps(std::span<const Totals> all) {
  const auto last = std::ranges::find_last_if(all, [](const Totals& interval) { return interval.job.steps > 0; });
  if (last.empty()) return "";
  return describe_part(std::span(last).subspan(1), all.back().end_ns - all.front().begin_ns, "after the last step");
}

std::optional<Verdict> find_hang(std::span<const Totals> all) {
  constexpr Nanos kLongEnough = 2 * kSecond;
  const auto last_move = std::ranges::find_last_if_not(all, stands_still);
  const Totals still = sum_of(last_move.empty() ? all : std::span(last_move).subspan(1));
  if (still.covered_ns < kLongEnough) return std::nullopt;
  std::vector<std::string> waits;
  std::optional<std::string> first_stuck;
  for (const TimeSplitter split_time(still); const StageTotals& stage : still.stages) {
    const TimeSplit time = split_time(stage);
    if (time.blocked + time.lock < 0.5) continue;
    waits.push_back(
        std::format("{} waits for {}", stage.name, time.lock > time.blocked ? "a lock" : "room in its output"));
    if (!first_stuck) first_stuck = stage.name;
  }
  if (!first_stuck) return std::nullopt;  // a server with nothing to do
  return Verdict{
      .cause = "hang",
      .target = first_stuck,
      .stage = first_stuck,
      .summary = std::format("The job hangs: nothing has moved since {}.", format_duration(seconds(still.begin_ns))),
      .confidence = still.covered_ns >= 5 * kLongEnough ? "high" : "low",
      .evidence = std::format("For {} no stage has worked, and {}.", format_duration(seconds(still.covered_ns)),
                              join(waits, ", ")),
      .remedy =
          "Look for a consumer that has died or for locks taken in different orders; `stallwatch stacks` shows where "
          "each thread stands.",
      .from_s = seconds(still.begin_ns),
      .to_s = seconds(still.end_ns)};
}

}  // namespace stallwatch
