#include "cli/remote.hpp"

#include <format>
#include <thread>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "events/clock.hpp"
#include "runs/remote.hpp"
#include "store/layout.hpp"
#include "targets/results.hpp"
#include "targets/supervisor.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {

void restart_supervisors() {
  std::error_code has_no_runs;
  for (const auto& entry : std::filesystem::directory_iterator(runs_home(), has_no_runs)) {
    try {
      targets::restart_supervisor(entry);
    } catch (const std::exception& error) {
      tell(error.what());
    }
  }
}

void DiskCheck::operator()() {
  constexpr int kMostFailures = 4;
  constexpr std::size_t kRoomNeeded = 16 << 10;
  if (monotonic_now() < check_at_) return;
  check_at_ = monotonic_now() + kSecond;
  const std::filesystem::path draft = draft_path(folder_ / kMachineFile);
  try {
    const Descriptor file = open_to_append(draft);
    unlink(draft.c_str());
    write_all(file, std::string(kRoomNeeded, ' '), folder_);
    failures_ = 0;
  } catch (const Error& error) {
    if (++failures_ < kMostFailures) return;
    throw Error(std::format(
        "{}. The job and its results are still on the remote machine. Fix the error, then run `stallwatch fetch {}`",
        error.what(), quote_for_shell({folder_.filename()})));
  }
}

bool lacks_results(const Machine& machine) {
  return !machine.fetch_error.empty() || machine.has_lost_files || (machine.is_settled && !machine.has_results);
}

Machine await_machine(const RunLocation& run, const std::function<bool(const Machine&)>& is_done) {
  constexpr Nanos kRetryTimeout = 90 * kSecond;
  Progress line;
  DiskCheck check_disk(run.folder());
  for (Nanos healthy_at = monotonic_now();; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    Machine machine = read_machine(run.folder()).value();
    if (!machine.is_followed && (!machine.is_settled || !is_done(machine))) targets::restart_supervisor(run.folder());
    if (is_done(machine) || !machine.is_billing()) return machine;
    check_disk();
    line.show(describe_machine(machine));
    if (machine.trouble.empty()) healthy_at = monotonic_now();
    if (monotonic_now() - healthy_at > kRetryTimeout) {
      throw Error(std::format("{}. Still retrying; `stallwatch stop --discard {}` abandons the results",
                              machine.trouble, quote_for_shell({run.name})));
    }
  }
}

void print_machine_status(const std::string& run, const Machine& machine) {
  tell(describe_machine(machine));
  std::int64_t files = 0;
  std::uintmax_t bytes = 0;
  std::error_code unreadable;
  using Walk = std::filesystem::recursive_directory_iterator;
  for (Walk walk(machine.results_folder, std::filesystem::directory_options::skip_permission_denied, unreadable);
       walk != Walk(); walk.increment(unreadable)) {
    const auto& entry = *walk;
    if (!entry.is_regular_file(unreadable) || entry.path().parent_path().filename() == targets::kDrafts) continue;
    ++files;
    bytes += entry.file_size(unreadable);
  }
  if (files > 0) {
    tell(std::format("the results{} are in {}: {}, {}", machine.has_results ? "" : " so far", machine.results_folder,
                     format_count(files, "file"), format_mebibytes(static_cast<double>(bytes) / (1 << 20))));
  } else if (machine.has_results && machine.has_job_started) {
    tell("the job left no results to fetch");
  }
  if (machine.has_lost_files)
    tell(std::format("the lost files are listed in {}", (runs_home() / run / kLostFile).string()));
  if (const std::string advice = advise_on_machine(run, machine); !advice.empty()) tell(advice);
}

}  // namespace stallwatch::cli
