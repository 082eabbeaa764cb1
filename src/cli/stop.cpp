#include <thread>

#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "events/clock.hpp"
#include "runs/stopping.hpp"

namespace stallwatch::cli {

int stop(const std::string& wanted) {
  constexpr Nanos kPatience = 30 * kSecond;
  if (wanted.empty()) throw bad_input("stop takes the name of a run");
  const RunLocation location = find_run(runs_home(), wanted);
  ask_to_stop(location);
  Progress line;
  line.show("stopping " + location.name);
  for (const Nanos deadline = monotonic_now() + kPatience; is_live(location);) {
    if (monotonic_now() > deadline)
      throw Error(location.name + " has not stopped in 30 s; it will once its recorder runs again");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  wait_for_output(location);
  line.wipe();
  tell("stopped " + location.name);
  return 0;
}

}  // namespace stallwatch::cli
