#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "runs/remote.hpp"
#include "runs/stopping.hpp"

namespace stallwatch::cli {

int remove(const std::vector<std::string>& runs) {
  // All are checked before any is removed.
  std::vector<RunLocation> found;
  for (const std::string& wanted : runs) {
    if (wanted.empty()) throw bad_input("rm takes the name of a run");
    const RunLocation& location = found.emplace_back(find_run(runs_home(), wanted));
    // In the runs folder even a ruined run is ours to remove; elsewhere it has to prove to be one.
    if (location.summaries.front().parent_path() != runs_home() / location.name) open_run(location);
    if (const auto machine = read_machine(location.folder()); machine && machine->is_billing())
      throw Error(location.name + " still has its machine; first run: stallwatch stop " +
                  quote_for_shell({location.name}));
    if (is_live(location)) throw Error(location.name + " is still being recorded");
  }
  for (const RunLocation& location : found) {
    remove_run(location);
    tell("removed " + location.name);
  }
  return 0;
}

}  // namespace stallwatch::cli
