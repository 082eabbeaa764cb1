#include <format>

#include "base/error.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "runs/remote.hpp"
#include "runs/stopping.hpp"

namespace stallwatch::cli {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> why_it_must_stay(const RunLocation& run) {
  if (const auto machine = read_machine(run.folder()); machine && machine->is_billing())
    return run.name + " still has its machine; first run: stallwatch stop " + quote_for_shell({run.name});
  if (is_live(run)) return run.name + " is still being recorded";
  return std::nullopt;
}

// From its last write, so that a long run is not old on the day that it ends.
bool is_older_than(const RunLocation& run, Nanos age) {
  return std::ranges::all_of(run.summaries, [&](const fs::path& summary) {
    return fs::file_time_type::clock::now() - fs::last_write_time(summary) > std::chrono::nanoseconds(age);
  });
}

RunLocation find_removable(const std::string& wanted) {
  if (wanted.empty()) throw bad_input("rm takes the name of a run");
  RunLocation run = find_run(runs_home(), wanted);
  // In the runs folder even a ruined run is ours to remove; elsewhere it has to prove to be one.
  if (run.summaries.front().parent_path() != runs_home() / run.name) open_run(run);
  return run;
}

// All are checked before any is removed.
std::vector<RunLocation> choose_runs(const RemoveOptions& options) {
  const auto age = options.older_than.transform(parse_duration);
  if (!age && options.runs.empty()) throw bad_input("rm takes the names of runs, or --older-than 30d");
  if (age && options.older_than->find_first_not_of("0123456789. ") == std::string::npos)
    throw bad_input(std::format("--older-than needs a unit, as in {0}d or {0}h", trim(*options.older_than)));
  if (age && lowercase(trim(*options.older_than)).ends_with('m'))
    throw bad_input("--older-than could mean minutes or months by 'm'; write 30min, 30d or 4w");
  std::vector<RunLocation> runs = options.runs.empty() ? list_runs(runs_home()) : std::vector<RunLocation>{};
  std::ranges::transform(options.runs, std::back_inserter(runs), find_removable);
  std::erase_if(runs, [&](const RunLocation& run) {
    if (age && !is_older_than(run, *age)) return true;
    auto reason = why_it_must_stay(run);
    if (!reason && options.runs.empty() && date_of(run) == 0)
      reason = run.name + " cannot be read as a run; it goes only by name";
    if (reason && !options.runs.empty()) throw Error(*reason);
    if (reason) tell("left: " + *reason);
    return reason.has_value();
  });
  return runs;
}

}  // namespace

int remove(const RemoveOptions& options) {
  const std::vector<RunLocation> runs = choose_runs(options);
  for (const RunLocation& run : runs) {
    if (options.dry_run) {
      print_data(printable(run.name) + '\n');
    } else {
      remove_run(run);
      tell("removed " + run.name);
    }
  }
  if (runs.empty()) tell("no run to remove is older than " + *options.older_than);
  return 0;
}

}  // namespace stallwatch::cli
