#include "view/stacks.hpp"

#include <map>
#include <ranges>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "store/detail_store.hpp"

namespace stallwatch::cli {

int stacks(const std::string& wanted) {
  const RunLocation location = find_run(runs_home(), wanted);
  const Run run = open_run(location);
  std::map<ThreadId, StackSample> latest;
  read_stacks(location.summary, [&](const StackSample& sample) {
    if (sample.stack.empty()) {
      latest.erase(sample.thread);
    } else {
      latest[sample.thread] = sample;
    }
  });
  if (latest.empty())
    throw Error(location.name + " has no Python stacks: it has no hooked Python, or ran with --without stacks");
  if (!run.live) tell(location.name + " has ended; this is where its threads were last seen");
  print_data(render_stacks(latest | std::views::values | std::ranges::to<std::vector>(), style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
