#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "analysis/analyze.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "targets/runpod/orphans.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {
namespace {

void add_orphaned_pods(std::vector<Report>& reports) {
  try {
    for (const targets::Pod& pod : targets::find_orphaned_pods(runs_home())) {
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

Report read_for_list(const RunLocation& location, bool replays) {
  try {
    return replays ? open_analysis(location).report : analyze(open_run(location));
  } catch (const Error& error) {
    return {{.run = {.name = location.name, .state = "lost", .reason = error.what()}}};
  }
}

// Reads the runs on several threads, and replays the last `replayed` of them.
std::vector<Report> read_reports(const std::vector<RunLocation>& locations, std::size_t replayed) {
  constexpr unsigned kMostThreads = 8;
  std::vector<Report> reports(locations.size());
  std::atomic<std::size_t> taken = 0;
  const auto work = [&] {
    for (std::size_t age = taken++; age < locations.size(); age = taken++) {
      const std::size_t at = locations.size() - 1 - age;
      reports[at] = read_for_list(locations[at], age < replayed);
    }
  };
  std::vector<std::future<void>> workers(std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads));
  for (auto& worker : workers) worker = std::async(work);
  for (auto& worker : workers) worker.get();
  return reports;
}

}  // namespace

int list(bool json) {
  // A replay adds a fix's gain and the wasted cost, which only the JSON shows. It is slow, so only the latest get one.
  constexpr std::size_t kReplayed = 10;
  std::vector<Report> reports = read_reports(list_runs(runs_home()), json ? kReplayed : 0);
  add_orphaned_pods(reports);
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
