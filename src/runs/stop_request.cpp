#include "runs/stop_request.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/files.hpp"
#include "runs/remote.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

bool is_live(const RunLocation& run) {
  if (const auto machine = read_machine(run.folder())) return !machine->is_settled;
  return std::ranges::any_of(run.summaries,
                             [](const std::filesystem::path& summary) { return is_live(open_to_read(summary)); });
}

void wait_for_output(const RunLocation& run) {
  constexpr int kMostPolls = 100;
  const auto is_open = [](const std::filesystem::path& summary) { return is_live(open_to_read(output_path(summary))); };
  for (int poll = 0; poll < kMostPolls && std::ranges::any_of(run.summaries, is_open); ++poll)
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
}

void check_can_stop(const RunLocation& run) {
  if (const auto machine = read_machine(run.folder())) {
    if (machine->state == "stopped")
      throw Error(run.name + "'s pod is already stopped. `stallwatch fetch` fetches its results and deletes it");
    if (machine->is_settled) throw Error(run.name + " is not running");
    return;
  }
  if (!is_live(run)) {
    throw Error(
        run.name +
        (read_run(run.summaries.front()).ending
             ? " is not running"
             : " has lost its recorder. If its job is still running, `stallwatch ps` shows the process id to kill"));
  }
  const RunStart start = read_start(run.summaries.front()).value_or(RunStart{});
  if (start.source != Source::watch && start.source != Source::log && start.folder.empty())
    throw Error(run.name + " was not started by `stallwatch run`, so stop it where it was started");
}

void ask_to_stop(const RunLocation& run) {
  check_can_stop(run);
  if (read_machine(run.folder())) {
    open_to_append(run.folder() / kStopFile);
    return;
  }
  for (const auto& summary : run.summaries) open_to_append(stop_path(summary));
}

void stop_other_hosts(const std::filesystem::path& summary, const std::string& reason) {
  for (const auto& other : summaries_in(summary.parent_path())) {
    if (other != summary && !asked_to_stop(other)) replace_file(stop_path(other), reason);
  }
}

std::optional<std::string> asked_to_stop(const std::filesystem::path& summary) {
  const Descriptor request = open_to_read(stop_path(summary));
  return request ? std::optional(request.read_at(0, 200)) : std::nullopt;
}

bool is_asked_to_stop(const RunLocation& run) {
  return asked_to_stop(run.summaries.back()) || access((run.folder() / kStopFile).c_str(), F_OK) == 0;
}

}  // namespace stallwatch
