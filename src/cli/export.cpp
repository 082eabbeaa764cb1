#include <sys/stat.h>

#include <fstream>
#include <iostream>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "export/perfetto.hpp"
#include "export/speedscope.hpp"
#include "runs/open.hpp"

namespace stallwatch::cli {

int export_run(const ExportOptions& options) {
  const RunLocation location = find_run(runs_home(), options.run);
  const std::filesystem::path& summary = location.summaries.front();
  const Run run = open_run({.name = location.name, .summaries = {summary}});
  const bool is_trace = options.format == "perfetto";
  const bool to_stdout = options.output == "-";
  const std::string path =
      options.output.empty() ? location.name + (is_trace ? ".pftrace" : ".speedscope.json") : options.output;
  if (std::error_code absent; std::filesystem::equivalent(path, summary, absent)) {
    throw bad_input(path + " is the run itself; choose another path");
  }
  umask(0077);  // as private as the run
  std::ofstream file;
  if (!to_stdout) file.open(path, std::ios::binary);
  std::ostream& out = to_stdout ? std::cout : file;
  if (out) (is_trace ? export_perfetto : export_speedscope)(run, summary, out);
  if (!out.flush()) throw system_failure("cannot write " + path);
  for (const std::string& missing : run.missing) tell(missing);
  if (location.summaries.size() > 1)
    tell("this is only " + summary.string() + "; give another host's file as RUN to export that");
  if (!to_stdout) tell("wrote " + path + "; open it at " + (is_trace ? "ui.perfetto.dev" : "speedscope.app"));
  return 0;
}

}  // namespace stallwatch::cli
