#include "targets/agent/job.hpp"

#include <sys/file.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/child.hpp"
#include "base/daemon.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "targets/agent/sbatch.hpp"
#include "targets/agent/script.hpp"
#include "targets/agent/slurm.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// An ssh session gets none of the container's variables, so they are copied from the watchdog's environment.
void take_environment_of_image(const RemoteLayout& layout) {
  std::ifstream variables("/proc/" + layout.read("watchdog") + "/environ");
  for (std::string entry; std::getline(variables, entry, '\0');) {
    const std::size_t equals = entry.find('=');
    if (!entry.starts_with("STALLWATCH_")) setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
  }
}

void run_until_exit(const RemoteLayout& layout, const Json& request) {
  constexpr Nanos kRecorderGrace = 20 * kSecond;
  constexpr Nanos kTermGrace = 10 * kSecond;
  if (layout.has("watchdog")) take_environment_of_image(layout);
  const Script script(layout, request);
  const int job = script.pid();
  int status = 1 << 8;
  std::optional<Nanos> end_at;
  for (bool was_told = false; job > 0 && waitpid(job, &status, WNOHANG) == 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (!layout.has("stop")) continue;
    if (!end_at) end_at = monotonic_now() + (layout.has("started") ? kRecorderGrace : 0);
    ask_recorders_to_stop(layout);
    if (monotonic_now() >= *end_at && !std::exchange(was_told, true)) kill(-job, SIGTERM);
    if (monotonic_now() >= *end_at + kTermGrace) kill(-job, SIGKILL);
  }
  script.finish(shell_status(status));
}

}  // namespace

bool ask_recorders_to_stop(const RemoteLayout& layout) {
  const auto summaries = summaries_in(layout.record());
  for (const fs::path& summary : summaries)
    close(open(stop_path(summary).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  return !summaries.empty();
}

void start_job(const RemoteLayout& layout, const Json& request) {
  // The lock is held for as long as the job is starting or running.
  const Descriptor lock = open_to_append(layout.folder / "lock");
  flock(lock.get(), LOCK_EX | (layout.has("launched") ? LOCK_NB : 0));
  if (layout.has("launched")) return;
  replace_file(layout.folder / "setup.sh", request.at("setup").get<std::string>());
  replace_file(layout.folder / "launched");
  if (request.contains("sbatch")) {
    submit_to_slurm(layout, request);
  } else {
    start_daemon("sw-job-runner", lock, [&] { run_until_exit(layout, request); });
  }
}

Json poll_job(const RemoteLayout& layout) {
  if (!layout.has("launched")) return {{"state", "absent"}};
  const bool is_supervised = is_live(open_to_read(layout.folder / "lock"));
  Json job{{"state", "ended"}};
  if (layout.has("slurm-job")) {
    job = poll_slurm_job(layout);
  } else if (const auto status = parse_integer(layout.read("ended"))) {
    job["status"] = *status;
  } else if (is_supervised) {
    job["state"] = "running";
  } else {
    job["detail"] = "the machine was restarted or stopped while the job ran";
  }
  job["started"] = layout.has("started");
  return job;
}

}  // namespace stallwatch::targets
