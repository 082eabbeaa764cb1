#include "targets/supervisor.hpp"

#include <sys/file.h>

#include <csignal>
#include <format>
#include <random>
#include <thread>

#include "base/daemon.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "runs/remote.hpp"
#include "runs/secrets.hpp"
#include "runs/title.hpp"
#include "store/layout.hpp"
#include "store/summary_writer.hpp"
#include "targets/remote_job.hpp"
#include "targets/runpod/pod_manager.hpp"
#include "targets/upload.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class Supervisor {
 public:
  Supervisor(RemoteState remote, const Submission* submission) : remote_(std::move(remote)), submission_(submission) {
    if (machine_.is_rented()) pod_manager_.emplace(remote_, submission);
  }

  void work() {
    std::signal(SIGXFSZ, SIG_IGN);
    std::error_code is_gone;
    fs::current_path(remote_.spec.project, is_gone);
    for (int failures = 0; fs::exists(remote_.folder / kMachineFile, is_gone);) {
      const Machine before = machine_;
      const std::int64_t seen_at = remote_.spec.seen_at;
      std::chrono::milliseconds delay{};
      try {
        machine_.trouble.clear();
        delay = step();
        failures = 0;
        failing_since_.reset();
      } catch (const std::exception& error) {
        machine_.trouble = error.what();
        remote_job_.reset();
        poll_at_ = 0;
        failing_since_ = failing_since_.value_or(unix_now());
        delay = std::min<std::chrono::milliseconds>(250ms * ++failures, 5s);
      }
      is_saved_ = is_saved_ && machine_ == before && remote_.spec.seen_at == seen_at;
      // A full disk must not keep the supervisor from releasing the machine.
      if (!is_saved_) is_saved_ = remote_.try_to_save();
      if (machine_.is_settled && is_saved_) return;
      std::this_thread::sleep_for(delay);
    }
  }

 private:
  [[nodiscard]] bool is_overdue() const {
    constexpr std::int64_t kWatchdogGraceSeconds = 5;
    if (!pod_manager_ || !machine_.deadline) return false;

    if (!remote_.spec.may_have_launched) return unix_now() > remote_.spec.start_by;
    return unix_now() > *machine_.deadline + kWatchdogGraceSeconds && !remote_.spec.is_kept;
  }

  // Returns why the job must not be started, or an empty string.
  [[nodiscard]] std::string reason_not_to_start() const {
    if (remote_.is_requested(kStopFile)) return "on request";
    return submission_ == nullptr ? "stallwatch was killed before the job started" : "";
  }

  void give_up(const std::string& why) {
    remote_job_.reset();
    if (pod_manager_) {
      pod_manager_->begin_to_end(why);
      return;
    }
    if (!remote_.spec.may_have_launched) machine_.job_status = 1;
    machine_.state = machine_.is_job_over || !remote_.spec.may_have_launched ? "ended" : "unknown";
    if (!why.empty()) machine_.detail = why;
    machine_.is_job_over = machine_.is_settled = true;
  }

  // Returns whether the pod can be reached.
  bool update_pod() {
    constexpr std::int64_t kPollIntervalSeconds = 15;
    if (machine_.id.empty()) {
      pod_manager_->acquire(reason_not_to_start().empty());
      return false;
    }
    if (machine_.state == "stopped" && remote_.is_requested(kFetchFile) && !remote_.is_requested(kDiscardFile))
      pod_manager_->restart_for_fetch();
    const bool is_needed = pod_manager_->is_ending() || remote_.spec.address.empty();
    try {
      if (is_needed || unix_now() >= poll_at_) {
        poll_at_ = unix_now() + kPollIntervalSeconds;
        pod_manager_->poll();
      }
    } catch (const Error& error) {
      if (is_needed) throw;
      machine_.trouble = error.what();  // Results can still be fetched over ssh.
    }
    return !machine_.is_settled && !pod_manager_->is_ending() && !remote_.spec.address.empty();
  }

  // Returns how long to sleep before the next step.
  std::chrono::milliseconds step() {
    const RemoteSpec& spec = remote_.spec;
    if (machine_.is_settled && machine_.state != "stopped") return 1s;
    if (remote_.is_requested(kStopFile) && !spec.may_have_launched) machine_.stop_reason = "on request";
    if (!pod_manager_ || (!machine_.id.empty() && !pod_manager_->is_ending())) {
      const bool is_out_of_reach = failing_since_ && unix_now() - *failing_since_ > 2 * spec.timeout_s;
      // Deleting a pod ends its job. Any other machine must be told to stop, for as long as it responds.
      if (remote_.is_requested(kDiscardFile) && (pod_manager_ || is_out_of_reach)) {
        give_up(pod_manager_ ? "on request, without its results" : "it could not be reached, so its job may still run");
      } else if (!spec.may_have_launched && !reason_not_to_start().empty()) {
        give_up(reason_not_to_start());
      } else if (is_overdue()) {
        give_up(spec.may_have_launched ? "it reached its deadline" : "the job did not start in time" + last_trouble_);
      }
    }
    if (pod_manager_ ? !update_pod() : machine_.is_settled) return machine_.id.empty() ? 200ms : 500ms;
    try {
      if (!spec.may_have_launched) launch();
      return follow();
    } catch (const Error& error) {
      last_trouble_ = std::string(": ") + error.what();
      // A pod takes a while to accept ssh, whereas waiting does not help with any other machine.
      if (pod_manager_ || spec.may_have_launched) throw;
      give_up(error.what());
      return 0ms;
    }
  }

  void launch() {
    upload_bundle(remote_.spec, *submission_, [&] { return reason_not_to_start().empty() && !is_overdue(); });
    remote_job_.emplace(remote_);
    machine_.state = "ready";
    remote_.spec.may_have_launched = true;
    remote_.save();
  }

  std::chrono::milliseconds follow() {
    if (!remote_job_) remote_job_.emplace(remote_);
    switch (remote_job_->follow()) {
      case RemoteJob::Next::start:
        if (const std::string reason = reason_not_to_start(); reason.empty()) {
          remote_job_->start(*submission_, pod_manager_ ? pod_manager_->limit() : "");
        } else {
          remote_.spec.may_have_launched = false;
          give_up(reason);
        }
        return 0ms;
      case RemoteJob::Next::proceed: return 0ms;
      case RemoteJob::Next::wait: return machine_.has_job_started ? 1000ms : 300ms;
      case RemoteJob::Next::leave: give_up(pod_manager_ ? machine_.detail : ""); return 0ms;
    }
    return 0ms;
  }

  RemoteState remote_;
  Machine& machine_ = remote_.machine;
  const Submission* submission_;
  std::optional<PodManager> pod_manager_;
  std::optional<RemoteJob> remote_job_;
  std::int64_t poll_at_ = 0;
  std::optional<std::int64_t> failing_since_;
  std::string last_trouble_;
  bool is_saved_ = true;
};

// An earlier run of that name may have left the only copy of its results there.
fs::path unused_results_folder(const Target& target, const std::string& name) {
  fs::path folder = (target.project / target.results_folder / name).lexically_normal();
  for (int number = 2; fs::exists(folder); ++number) folder.replace_filename(std::format("{}-{}", name, number));
  return folder;
}

// Checks the API key, because a pod looks deleted to another account's key.
void check_key(RemoteState& remote) {
  if (remote.spec.key_mark == RunPod::key_mark() || remote.is_requested(kDiscardFile)) return;
  if (remote.machine.id.empty() || !RunPod(remote.spec.api, 3, 2).find(remote.machine.id)) {
    throw Error(
        std::format("{} may still be billed: RUNPOD_API_KEY is not the key that created its pod, and cannot see it. "
                    "Set the original key, or abandon the pod with `stallwatch stop --discard`",
                    remote.folder.filename().string()));
  }
  remote.spec.key_mark = RunPod::key_mark();
  remote.save();
}

// Returns no descriptor if a supervisor holds the lock. It retries, because readers also hold the lock briefly.
Descriptor take_lock(const fs::path& folder) {
  Descriptor lock = open_to_append(folder / kSupervisorLock);
  for (int attempt = 0; attempt < 10; ++attempt) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    std::this_thread::sleep_for(2ms);
  }
  return Descriptor();
}

}  // namespace

fs::path submit(RunStart start, const Submission& submission) {
  const Target& target = submission.target;
  const fs::path folder = create_run_folder(runs_home(), start.name);
  start.name = folder.filename();
  std::random_device random;
  const std::string token = std::format("{}-{:08x}{:04x}", job_title({start.name}), random(), random() & 0xffff);
  const bool is_rented = target.kind == "runpod";
  RemoteState remote{.folder = folder,
                     .machine = {.target = target.name,
                                 .kind = target.kind,
                                 .state = is_rented ? "creating" : "connecting",
                                 .description = target.host,
                                 .results_folder = unused_results_folder(target, start.name)},
                     .spec = {.token = token,
                              .project = target.project,
                              .folder = fs::path(target.folder) / token,
                              .ssh = target.ssh,
                              .results = target.results,
                              .timeout_s = target.timeout_s,
                              .api = is_rented ? RunPod::address() : "",
                              .key_mark = is_rented ? RunPod::key_mark() : 0,
                              .volume_gb = is_rented ? target.volume_gb : 0,
                              .network_volume = target.network_volume}};
  if (!target.host.empty()) remote.spec.address = {"--", target.host};
  const Descriptor lock = take_lock(folder);
  remote.save();
  open_to_append(folder / kRemoteOutput);
  if (submission.is_kept) open_to_append(folder / kKeepFile);
  SummaryWriter(folder / kPlanFile).write(start);
  start_daemon("sw-supervisor", lock, [&] { Supervisor(remote, &submission).work(); });
  return folder;
}

void restart_supervisor(const fs::path& folder) {
  const auto machine = read_machine(folder);
  if (!machine || machine->is_followed || !machine->is_billing()) return;
  if (machine->is_rented() && !RunPod::has_key()) {
    throw Error(std::format("{} may still be billed. Set RUNPOD_API_KEY so that its pod can be checked",
                            folder.filename().string()));
  }
  const Descriptor lock = take_lock(folder);
  if (!lock) return;
  RemoteState remote = RemoteState::load(folder);
  if (!remote.machine.is_billing()) return;
  if (remote.machine.is_rented()) check_key(remote);
  const auto saved_at = fs::last_write_time(folder / kMachineFile);
  start_daemon("sw-supervisor", lock, [&] { Supervisor(remote, nullptr).work(); });
  // Wait briefly for the first poll, so that the caller shows the pod's current state and not a stale one.
  for (int poll = 0; poll < 100 && remote.machine.is_rented() && !remote.machine.is_settled; ++poll) {
    if (fs::last_write_time(folder / kMachineFile) != saved_at) break;
    std::this_thread::sleep_for(20ms);
  }
}

}  // namespace stallwatch::targets
