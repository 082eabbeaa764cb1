// Input comes by a clock, and the job keeps up with it. Only a replay can show that.
#include <format>

#include "analysis/causes/causes.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<Diagnosis> diagnose_paced_source(const Limit& limit) {
  if (limit.proof.cause != "paced_source") return std::nullopt;
  return Diagnosis{
      .cause = "paced_source",
      .target = limit.stage.name,
      .summary = std::format("The input sets the pace: {} gets it by a clock, and the job keeps up.", limit.stage.name),
      .evidence = std::format("It waited for {} of the time, and made up for each late item with the next.",
                              format_percent(limit.stage.time.outside)),
      .remedy = "Nothing in the job would gain. A smaller machine may do: try whatif with fewer cores."};
}

}  // namespace stallwatch
