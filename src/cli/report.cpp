#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {

int report(const ReportOptions& options) {
  TimeRange range;
  if (options.from) range.from = parse_duration(*options.from);
  if (options.to) range.to = parse_duration(*options.to);
  if (range.from >= range.to) throw bad_input("--from must be before --to");
  const Report report = open_report(find_run(runs_home(), options.run), range);
  print_data(options.json ? render_json(report) : render_text(report, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
