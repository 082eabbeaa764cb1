#include "analysis/analyze.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "targets/runpod/strays.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {
namespace {

void add_strays(std::vector<Report>& reports) {
  try {
    for (const targets::Pod& pod : targets::find_strays(runs_home())) {
      const std::string remedy =
          "no run here has this pod; `stallwatch stop --discard " + quote_for_shell({pod.name}) + "` deletes it";
      const Machine machine{.target = "runpod",
                            .kind = "runpod",
                            .state = pod.status == "EXITED" ? "stopped" : "created",
                            .id = pod.id,
                            .description = pod.gpu,
                            .detail = remedy,
                            .usd_per_hour = pod.usd_per_hour > 0 ? Figure(pod.usd_per_hour) : std::nullopt,
                            .deadline = pod.deadline,
                            .is_followed = true};
      reports.push_back(
          {{.run = {.name = pod.name, .state = "lost", .reason = remedy, .is_timed = false, .machine = machine}}});
    }
  } catch (const std::exception& error) {
    tell(std::string("cannot look for pods that no run accounts for: ") + error.what());
  }
}

}  // namespace

int list(bool json) {
  std::vector<Report> reports;
  constexpr std::ptrdiff_t kReplayed = 10;  // the latest; more would make a long list slow
  const auto locations = list_runs(runs_home());
  for (const RunLocation& location : locations) {
    try {
      reports.push_back(&locations.back() - &location < kReplayed ? open_analysis(location).report
                                                                  : analyze(open_run(location)));
    } catch (const Error& error) {
      reports.push_back({{.run = {.name = location.name, .state = "lost", .reason = error.what()}}});
    }
  }
  add_strays(reports);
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
