#include <format>
#include <thread>

#include "base/files.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "events/clock.hpp"
#include "runs/remote.hpp"
#include "runs/stop_request.hpp"
#include "store/layout.hpp"
#include "targets/remote_state.hpp"
#include "targets/runpod/orphans.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {
namespace {

void stop_local(const RunLocation& location) {
  constexpr Nanos kTimeout = 30 * kSecond;
  ask_to_stop(location);
  Progress line;
  line.show("stopping " + location.name);
  for (const Nanos deadline = monotonic_now() + kTimeout; is_live(location);) {
    if (monotonic_now() > deadline)
      throw Error(location.name + " did not stop within 30 s. It will stop when its recorder resumes");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  wait_for_output(location);
  line.wipe();
  tell("stopped " + location.name);
}

void reopen(const std::filesystem::path& folder) {
  targets::RemoteState remote = targets::RemoteState::load(folder);
  remote.machine.is_settled = remote.machine.is_job_over = false;
  std::filesystem::remove(folder / kDiscardFile);
  remote.save();
}

int stop_remote(const RunLocation& location, const Machine& machine, bool discards) {
  if (machine.state == "stopped" && !discards) throw Error(advise_on_machine(location.name, machine));
  if (machine.is_settled && !machine.is_rented() && !machine.fetch_error.empty())
    throw Error(std::format("{} is not running; {}", location.name, advise_on_machine(location.name, machine)));
  if (machine.state == "unknown") reopen(location.folder());
  if (machine.state != "stopped") ask_to_stop(location);
  if (discards) open_to_append(location.folder() / kDiscardFile);
  // Retry once any results that could not be fetched.
  const auto retry = location.folder() / kFetchFile;
  if (!discards && !machine.fetch_error.empty()) open_to_append(retry);
  if (!discards)
    await_machine(location, [&](const Machine& now) { return now.is_settled || !std::filesystem::exists(retry); });
  const Machine ended = await_machine(location, [&](const Machine& now) {
    return !discards && (now.is_settled || (now.waits_for_user() && !now.fetch_error.empty()));
  });
  if (ended.state == "unknown") throw Error(describe_machine(ended) + ". Run `stallwatch stop` again to retry");
  print_machine_status(location.name, ended);
  return !discards && ended.has_job_started && lacks_results(ended) ? 1 : 0;
}

// Deletes a pod that belongs to no local run. Returns whether a pod of that name exists.
bool stop_orphaned_pod(const std::string& name, bool discards) {
  const auto orphans = targets::find_orphaned_pods(runs_home());
  const auto pod = std::ranges::find(orphans, name, &targets::Pod::name);
  if (pod == orphans.end()) return false;
  if (!discards)
    throw Error(
        std::format("{} may belong to another computer and may hold results. Add --discard to delete it anyway", name));
  remove_orphaned_pod(*pod);
  tell("deleted " + name);
  return true;
}

}  // namespace

int stop(const std::string& wanted, bool discards) {
  if (wanted.empty()) throw bad_input("stop needs the name of a run");
  if (wanted.starts_with(targets::kPodPrefix) && !run_in(runs_home() / wanted) && stop_orphaned_pod(wanted, discards))
    return 0;
  const RunLocation location = find_run(runs_home(), wanted);
  if (const auto machine = read_machine(location.folder())) return stop_remote(location, *machine, discards);
  stop_local(location);
  return 0;
}

}  // namespace stallwatch::cli
