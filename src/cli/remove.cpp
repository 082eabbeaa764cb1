#include <format>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/remote.hpp"
#include "runs/removal.hpp"
#include "runs/stop_request.hpp"
#include "targets/remote_folder.hpp"

namespace stallwatch::cli {
namespace {

namespace fs = std::filesystem;

struct Removal {
  RunLocation run;
  std::optional<targets::RemoteState> remote;  // This is set if the run left a folder on another machine.
};

// Throws Error if the run must not be removed.
Removal plan_removal(const RunLocation& run, const RemoveOptions& options) {
  const auto machine = read_machine(run.folder());
  if (machine && machine->is_billing())
    throw Error(run.name + " still has a machine. First run: stallwatch stop " + quote_for_shell({run.name}));
  if (is_live(run)) throw Error(run.name + " is still being recorded");
  if (options.runs.empty() && date_of(run) == 0) throw Error(run.name + " cannot be read as a run. Remove it by name");
  if (!machine) return {.run = run};
  if (machine->kind.empty()) {
    if (options.remote)
      throw Error(std::format("cannot locate the remote folder of {}: {}", run.name, machine->detail));
    return {.run = run};
  }
  const auto remote = targets::RemoteState::load(run.folder());
  if (describe_remote_folder(remote).empty()) return {.run = run};
  if (options.remote) check_remote_folder_can_go(remote, options.discard);
  return {.run = run, .remote = remote};
}

// Age counts from the last write, so that a long run is not already old on the day that it ends.
bool is_older_than(const RunLocation& run, Nanos age) {
  return std::ranges::all_of(run.summaries, [&](const fs::path& summary) {
    return fs::file_time_type::clock::now() - fs::last_write_time(summary) > std::chrono::nanoseconds(age);
  });
}

// Checks every run before any is removed.
std::vector<Removal> choose_runs(const RemoveOptions& options) {
  const auto age = options.older_than.transform(parse_duration);
  if (!age && options.runs.empty()) throw bad_input("rm needs the names of runs, or an age such as --older-than 30d");
  if (age && options.older_than->find_first_not_of("0123456789. ") == std::string::npos)
    throw bad_input(std::format("--older-than needs a unit, such as {0}d or {0}h", trim(*options.older_than)));
  if (age && lowercase(trim(*options.older_than)).ends_with('m'))
    throw bad_input("'m' in --older-than could mean minutes or months. Write 30min, 30d or 4w");
  std::vector<Removal> removals;
  const auto consider = [&](const RunLocation& run) {
    if (!age || is_older_than(run, *age)) removals.push_back(plan_removal(run, options));
  };
  for (const std::string& wanted : options.runs) consider(find_run_exactly(runs_home(), wanted));
  if (!options.runs.empty()) return removals;
  for (const RunLocation& run : list_runs(runs_home())) {
    try {
      consider(own_part_of(run));
    } catch (const Error& error) {
      tell(std::string("skipped: ") + error.what());
    }
  }
  return removals;
}

// Removes the remote folder first, because only the local run records where it is.
void execute_removal(const Removal& removal, bool removes_remote) {
  const bool has_remote = removal.remote.has_value();
  if (has_remote && removes_remote) remove_remote_folder(*removal.remote);
  std::string text = "removed " + removal.run.name;
  if (!remove_run(removal.run) && fs::exists(removal.run.folder()))
    text += "; other files remain in " + removal.run.folder().string();
  if (has_remote) {
    text += std::format("; its remote folder {}: {}", removes_remote ? "was removed too" : "remains",
                        describe_remote_folder(*removal.remote));
  }
  tell(text);
}

}  // namespace

int remove(const RemoveOptions& options) {
  const std::vector<Removal> removals = choose_runs(options);
  for (const Removal& removal : removals) {
    if (options.dry_run) {
      print_data(printable(removal.run.name) + '\n');
    } else {
      execute_removal(removal, options.remote);
    }
  }
  if (removals.empty()) tell("no removable run is older than " + *options.older_than);
  return 0;
}

}  // namespace stallwatch::cli
