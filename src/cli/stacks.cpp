#include "view/stacks.hpp"

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"

namespace stallwatch::cli {

int stacks(const std::string& wanted) {
  const RunLocation location = find_run(runs_home(), wanted);
  const Run run = open_run(location);
  const auto latest = read_latest_stacks(location);
  if (latest.empty())
    throw Error(location.name + " has no Python stacks: it ran no Python with hooks, or used --without stacks");
  if (!run.live) tell(location.name + " has ended; these are the last stacks sampled");
  print_data(render_stacks(latest, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
