#include <chrono>
#include <format>
#include <map>
#include <ranges>
#include <thread>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "export/csv.hpp"
#include "export/markers.hpp"
#include "export/perfetto.hpp"
#include "export/speedscope.hpp"
#include "runs/open.hpp"
#include "store/layout.hpp"

namespace stallwatch::cli {
namespace {

void write_markers(const RunLocation& location, bool follows, std::ostream& out) {
  std::map<std::filesystem::path, MarkerExport> hosts;
  // More hosts may join while we follow the run, unless the user asked for one host's file.
  const auto folder = location.summaries.front().parent_path();
  const bool takes_all = summaries_in(folder).size() == location.summaries.size();
  for (bool is_live = true; is_live && out;) {
    is_live = false;
    for (const auto& summary : takes_all ? summaries_in(folder) : location.summaries) {
      is_live = is_live || (follows && stallwatch::is_live(open_to_read(summary)));
      hosts.try_emplace(summary, summary, out).first->second.write_new();
    }
    out.flush();
    if (is_live) std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
  std::int64_t left_out = 0;
  for (const MarkerExport& host : hosts | std::views::values) left_out += host.count_left_out();
  if (left_out > 0 && out)
    tell(std::format("{} ranges are missing: they were dropped to meet the run's disk budget, or are damaged",
                     left_out));
}

}  // namespace

int export_run(const ExportOptions& options) {
  const bool is_trace = options.format == "perfetto";
  const bool is_markers = options.format == "markers";
  const bool is_of_one_host = is_trace || options.format == "speedscope";
  if (options.follows && !is_markers) throw bad_input("--follow requires --to markers");
  const RunLocation location = find_run(runs_home(), options.run);
  const std::filesystem::path& summary = location.summaries.front();
  const Run run = open_run({.name = location.name, .summaries = {summary}});
  const std::string path = !options.output.empty() ? options.output
                           : is_of_one_host        ? location.name + (is_trace ? ".pftrace" : ".speedscope.json")
                                                   : "-";
  write_export(location, path, [&](std::ostream& out) {
    if (is_of_one_host) return (is_trace ? export_perfetto : export_speedscope)(run, summary, out);
    is_markers ? write_markers(location, options.follows, out) : export_csv(location, out);
  });
  for (const std::string& missing : run.missing) tell(missing);
  if (location.summaries.size() > 1 && is_of_one_host)
    tell("exported only " + summary.string() + ". To export another host, pass its .summary file as RUN");
  if (path != "-")
    tell("wrote " + path +
         (!is_of_one_host ? ""
          : is_trace      ? "; open it at ui.perfetto.dev"
                          : "; open it at speedscope.app"));
  return 0;
}

}  // namespace stallwatch::cli
