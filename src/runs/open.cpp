#include "runs/open.hpp"

#include <format>

#include "analysis/analyze.hpp"
#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {

Run open_run(const RunLocation& location, TimeRange range) {
  Run run = read_run(location.summary, range);
  run.start.name = location.name;
  if (run.is_excerpt && run.intervals.empty()) {
    throw bad_input(std::format("nothing is recorded in that stretch; {} runs from 0 to {}", location.name,
                                format_duration(seconds(run.recorded_ns))));
  }
  return run;
}

Report open_report(const RunLocation& location, TimeRange range) { return analyze(open_run(location, range)); }

}  // namespace stallwatch
