#include "analysis/analyze.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {

int list(bool json) {
  std::vector<Report> reports;
  constexpr std::ptrdiff_t kReplayed = 10;  // the latest; more would make a long list slow
  const auto locations = list_runs(runs_home());
  for (const RunLocation& location : locations) {
    try {
      Report report =
          &locations.back() - &location < kReplayed ? open_analysis(location).report : analyze(open_run(location));
      reports.push_back({.run = std::move(report.run), .verdict = std::move(report.verdict), .cost = report.cost});
    } catch (const Error& error) {
      reports.push_back({.run = {.name = location.name, .state = "lost", .outcome = error.what()}});
    }
  }
  if (json) {
    print_data(render_json_list(reports));
  } else if (reports.empty()) {
    tell("no runs yet; record one with: stallwatch run -- python script.py");
  } else {
    print_data(render_text_list(reports, style_for(stdout)));
  }
  return 0;
}

}  // namespace stallwatch::cli
