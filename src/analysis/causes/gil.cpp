// The limiting stage is ready to run, but another Python thread has the interpreter.
#include <format>

#include "analysis/causes/causes.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_gil(const Limit& limit) {
  constexpr double kMuchOfItsTime = 0.2;
  const TimeSplit& time = limit.stage.time;
  const double waited = ratio(time.gil, time.busy());
  const bool shows =
      waited >= kMuchOfItsTime && time.gil + time.computing >= time.outside && !limit.gil_waits_are_for_cores();
  if (limit.proof.cause.empty() ? !shows : limit.proof.cause != "gil") return std::nullopt;

  std::vector<std::string> holders;
  const StageReport* main_holder = &limit.stage;
  for (const StageReport& stage : limit.pipeline.stages) {
    const double held = stage.gil_share.value_or(0);
    if (held >= 0.1) holders.push_back(std::format("{} {}", stage.name, format_percent(held)));
    if (held > main_holder->gil_share.value_or(0)) main_holder = &stage;
  }
  return Diagnosis{
      .cause = "gil",
      .target = "gil",
      .summary = std::format("The GIL holds the job back: {} takes turns with other Python threads.", limit.stage.name),
      .evidence =
          std::format("{} waited for the GIL for {} of its working time.{}", limit.stage.name, format_percent(waited),
                      holders.empty() ? "" : " It was held by " + join(holders, ", ") + "."),
      .remedy = std::format(
          "Run {} in processes, or move its loop into code that releases the GIL. More threads will not help.",
          main_holder->name),
      .lost_share = time.gil};
}

}  // namespace stallwatch
