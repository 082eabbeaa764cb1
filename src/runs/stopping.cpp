#include "runs/stopping.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

bool is_live(const RunLocation& run) {
  return std::ranges::any_of(run.summaries,
                             [](const std::filesystem::path& summary) { return is_live(open_to_read(summary)); });
}

void wait_for_output(const RunLocation& run) {
  constexpr int kMostLooks = 100;
  const auto is_open = [](const std::filesystem::path& summary) { return is_live(open_to_read(output_path(summary))); };
  for (int look = 0; look < kMostLooks && std::ranges::any_of(run.summaries, is_open); ++look)
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
}

void check_can_stop(const RunLocation& run) {
  if (!is_live(run)) {
    throw Error(run.name +
                (read_run(run.summaries.front()).ending
                     ? " is not running"
                     : " has lost its recorder; if its job still runs, `stallwatch ps` gives the id to kill"));
  }
  const RunStart start = read_start(run.summaries.front()).value_or(RunStart{});
  if (start.source != Source::watch && start.source != Source::log && start.folder.empty())
    throw Error(run.name + " was not started by `stallwatch run`, so stop it where it was");
}

void ask_to_stop(const RunLocation& run) {
  check_can_stop(run);
  for (const auto& summary : run.summaries) {
    if (!Descriptor(open(stop_path(summary).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)))
      throw system_failure("cannot write " + stop_path(summary).string());
  }
}

bool is_asked_to_stop(const std::filesystem::path& summary) { return access(stop_path(summary).c_str(), F_OK) == 0; }

}  // namespace stallwatch
