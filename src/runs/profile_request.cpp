#include "runs/profile_request.hpp"

#include <format>

#include "base/error.hpp"
#include "base/files.hpp"
#include "runs/remote.hpp"
#include "runs/stop_request.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

void ask_for_profile(const RunLocation& run) {
  if (!is_live(run))
    throw bad_input(run.name + " is not running. `stallwatch run --profile -- COMMAND` profiles a job as it starts");
  if (read_machine(run.folder()))
    throw bad_input(run.name + " runs on another machine. Start it with `run --on TARGET --profile`");
  if (read_start(run.summaries.front()).value_or(RunStart{}).folder.empty())
    throw bad_input(run.name + " was not started by `stallwatch run`, so it cannot be profiled");
  for (const auto& summary : run.summaries) {
    if (is_live(open_to_read(summary))) open_to_append(profile_request_path(summary));
  }
}

bool is_profiling(const std::filesystem::path& summary) {
  return access(profile_request_path(summary).c_str(), F_OK) == 0 && is_live(open_to_read(summary));
}

}  // namespace stallwatch
