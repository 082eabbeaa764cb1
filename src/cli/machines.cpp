// The verbs keep, fetch and ssh.
#include <format>

#include "base/files.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "runs/remote.hpp"
#include "runs/stopping.hpp"
#include "store/layout.hpp"
#include "targets/books.hpp"
#include "targets/follower.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {

int keep(const std::string& wanted) {
  const RunLocation run = find_run(runs_home(), wanted);
  if (!is_live(run) || is_asked_to_stop(run)) throw Error(run.name + " has ended, or is ending");
  open_to_append(run.folder() / kKeepFile);
  const auto machine = read_machine(run.folder());
  if (!machine) {
    tell(run.name + " no longer has a cap on its time or cost");
  } else if (!machine->has_job_started) {
    tell(run.name + " will be kept once its job has started; until then its deadline holds");
  } else {
    const Machine kept = await_machine(run, [](const Machine& now) { return now.state == "kept" || now.is_settled; });
    tell_standing(run.name, kept);
    if (kept.state != "kept") throw Error("it was too late to keep " + run.name);
  }
  return 0;
}

int fetch(const std::string& wanted) {
  const RunLocation run = find_run(runs_home(), wanted);
  auto machine = read_machine(run.folder());
  if (!machine) {
    tell(std::format("{} ran here, so its results are where it wrote them", run.name));
    return 0;
  }
  if (machine->is_billing()) {
    const auto request = run.folder() / kFetchFile;
    if (machine->state == "stopped") tell("starting the pod again, which costs until its results are here");
    open_to_append(request);
    machine = await_machine(run, [&](const Machine& now) {
      return !std::filesystem::exists(request) && (now.is_settled || !now.has_results) &&
             (!now.is_job_over || now.is_settled || now.state == "kept");
    });
  } else if (!machine->is_rented() && machine->has_job_started) {
    targets::Books books = targets::Books::load(run.folder());
    std::error_code is_gone;
    std::filesystem::current_path(books.intent.project, is_gone);
    targets::Follower(books).fetch_again();
  }
  tell_standing(run.name, *machine);
  return machine->is_rented() && machine->is_settled && !machine->has_results ? 1 : 0;
}

int open_shell(const std::string& wanted, const std::vector<std::string>& command) {
  const RunLocation run = find_run(runs_home(), wanted);
  const std::string shell =
      "exec " + (command.empty() ? std::string(R"("${SHELL:-bash}" -l)") : quote_for_shell(command));
  const auto machine = read_machine(run.folder());
  targets::Intent intent;
  std::string script = std::format("cd {} && {}", quote_for_shell({start_of(run).folder}), shell);
  if (machine) {
    intent = targets::Books::load(run.folder()).intent;
    if (machine->is_rented() && (machine->is_settled || intent.address.empty()))
      throw Error(describe_machine(*machine));
    script = std::format("cd {}; {}", quote_for_shell({intent.folder + "/work"}), shell);
    std::error_code is_gone;
    std::filesystem::current_path(intent.project, is_gone);
  }
  become_job(command_there(intent, script, command.empty() && isatty(STDIN_FILENO) != 0), current_environment());
}

}  // namespace stallwatch::cli
