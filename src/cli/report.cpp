#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {

TimeRange parse_range(const std::optional<std::string>& from, const std::optional<std::string>& to) {
  TimeRange range;
  if (from) range.from = parse_duration(*from);
  if (to) range.to = parse_duration(*to);
  if (range.from >= range.to) throw bad_input("--from must be before --to");
  return range;
}

int report(const ReportOptions& options) {
  const TimeRange range = parse_range(options.from, options.to);
  const Report report = open_report(find_run(runs_home(), options.run), range);
  print_data(options.json ? render_json(report) : render_text(report, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
