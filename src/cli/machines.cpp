// The commands `keep`, `fetch` and `ssh`.
#include <csignal>
#include <format>

#include "base/files.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "runs/remote.hpp"
#include "runs/stop_request.hpp"
#include "store/layout.hpp"
#include "targets/remote_job.hpp"
#include "targets/remote_state.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {
namespace {

Machine fetch_through_supervisor(const RunLocation& run, const Machine& machine) {
  const auto request = run.folder() / kFetchFile;
  if (machine.state == "stopped") tell("restarting the pod, which is billed until its results are fetched");
  open_to_append(request);
  await_machine(run, [&](const Machine&) { return !std::filesystem::exists(request); });
  return await_machine(run,
                       [](const Machine& now) { return now.is_settled || !now.is_job_over || now.waits_for_user(); });
}

Machine fetch_directly(const RunLocation& run, bool takes_all) {
  std::signal(SIGXFSZ, SIG_IGN);
  targets::RemoteState remote = targets::RemoteState::load(run.folder());
  std::error_code is_gone;
  std::filesystem::current_path(remote.spec.project, is_gone);
  targets::RemoteJob remote_job(remote);
  remote_job.fetch_again(targets::Results::Scope::results);
  if (takes_all && remote.machine.has_results) remote_job.fetch_again(targets::Results::Scope::whole_folder);
  remote.try_to_save();
  return remote.machine;
}

}  // namespace

int keep(const std::string& wanted) {
  const RunLocation run = find_run(runs_home(), wanted);
  if (!is_live(run) || is_asked_to_stop(run)) throw Error(run.name + " has already ended or is stopping");
  open_to_append(run.folder() / kKeepFile);
  const auto machine = read_machine(run.folder());
  if (!machine) {
    tell(run.name + " no longer has a time or cost limit");
  } else if (!machine->has_job_started) {
    tell(run.name + " will be kept once its job starts; until then its deadline still applies");
  } else {
    const Machine kept = await_machine(run, [](const Machine& now) { return now.state == "kept" || now.is_settled; });
    print_machine_status(run.name, kept);
    if (kept.state != "kept") throw Error(run.name + " ended before it could be kept");
  }
  return 0;
}

int fetch(const std::string& wanted, bool takes_all) {
  const RunLocation run = find_run(runs_home(), wanted);
  auto machine = read_machine(run.folder());
  if (!machine) {
    tell(std::format("{} ran on this machine, so there is nothing to fetch", run.name));
    return 0;
  }
  if (takes_all && !machine->is_job_over)
    throw Error(std::format("{} is still running. Use --all after it ends", run.name));
  const bool had_supervisor = machine->is_billing();
  if (had_supervisor) machine = fetch_through_supervisor(run, *machine);
  // A supervisor that has exited since may have failed for a reason that the user has already fixed, so try directly.
  if (!machine->is_rented() && machine->is_settled && machine->has_job_started &&
      (!had_supervisor || lacks_results(*machine)))
    machine = fetch_directly(run, takes_all);
  print_machine_status(run.name, *machine);
  return lacks_results(*machine) && (machine->is_rented() || machine->has_job_started) ? 1 : 0;
}

int open_shell(const std::string& wanted, const std::vector<std::string>& command) {
  const RunLocation run = find_run(runs_home(), wanted);
  const std::string shell =
      "exec " + (command.empty() ? std::string(R"("${SHELL:-bash}" -l)") : quote_for_shell(command));
  const auto machine = read_machine(run.folder());
  targets::RemoteSpec spec;
  std::string script = std::format("cd {} && {}", quote_for_shell({start_of(run).folder}), shell);
  if (machine) {
    spec = targets::RemoteState::load(run.folder()).spec;
    if (machine->is_rented() && (machine->is_settled || spec.address.empty())) throw Error(describe_machine(*machine));
    script = std::format("cd {}; {}", quote_for_shell({spec.folder + "/work"}), shell);
    std::error_code is_gone;
    std::filesystem::current_path(spec.project, is_gone);
  }
  become_job(remote_command(spec, script, command.empty() && isatty(STDIN_FILENO) != 0), current_environment());
}

}  // namespace stallwatch::cli
