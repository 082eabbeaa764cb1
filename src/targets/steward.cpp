#include "targets/steward.hpp"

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
#include "targets/follower.hpp"
#include "targets/parcel.hpp"
#include "targets/runpod/rental.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class Steward {
 public:
  Steward(Books books, const Order* order) : books_(std::move(books)), order_(order) {
    if (machine_.is_rented()) rental_.emplace(books_, order);
  }

  void work() {
    std::signal(SIGXFSZ, SIG_IGN);
    std::error_code is_gone;
    fs::current_path(books_.intent.project, is_gone);
    for (int failures = 0; fs::exists(books_.folder / kMachineFile, is_gone);) {
      const Machine before = machine_;
      const std::int64_t seen_at = books_.intent.seen_at;
      std::chrono::milliseconds rest{};
      try {
        machine_.trouble.clear();
        rest = step();
        failures = 0;
        failing_since_.reset();
      } catch (const std::exception& error) {
        machine_.trouble = error.what();
        follower_.reset();
        look_at_ = 0;
        failing_since_ = failing_since_.value_or(unix_now());
        rest = std::min<std::chrono::milliseconds>(250ms * ++failures, 5s);
      }
      is_saved_ = is_saved_ && machine_ == before && books_.intent.seen_at == seen_at;
      // A full disk must not keep the supervisor from releasing the machine.
      if (!is_saved_) is_saved_ = books_.try_to_save();
      if (machine_.is_settled && is_saved_) return;
      std::this_thread::sleep_for(rest);
    }
  }

 private:
  [[nodiscard]] bool is_overdue() const {
    constexpr std::int64_t kWatchdogsTurn = 5;
    if (!rental_ || !machine_.deadline) return false;

    if (!books_.intent.may_have_launched) return unix_now() > books_.intent.start_by;
    return unix_now() > *machine_.deadline + kWatchdogsTurn && !books_.intent.is_kept;
  }

  // Returns why the job must not be started, or an empty string.
  [[nodiscard]] std::string reason_not_to_start() const {
    if (books_.is_asked(kStopFile)) return "on request";
    return order_ == nullptr ? "stallwatch was killed before the job started" : "";
  }

  void give_up(const std::string& why) {
    follower_.reset();
    if (rental_) {
      rental_->begin_to_end(why);
      return;
    }
    if (!books_.intent.may_have_launched) machine_.job_status = 1;
    machine_.state = machine_.is_job_over || !books_.intent.may_have_launched ? "ended" : "unknown";
    if (!why.empty()) machine_.detail = why;
    machine_.is_job_over = machine_.is_settled = true;
  }

  // Returns whether the pod can be reached.
  bool tend_pod() {
    constexpr std::int64_t kBetweenLooks = 15;
    if (machine_.id.empty()) {
      rental_->acquire(reason_not_to_start().empty());
      return false;
    }
    if (machine_.state == "stopped" && books_.is_asked(kFetchFile) && !books_.is_asked(kDiscardFile)) rental_->wake();
    const bool is_needed = rental_->is_ending() || books_.intent.address.empty();
    try {
      if (is_needed || unix_now() >= look_at_) {
        look_at_ = unix_now() + kBetweenLooks;
        rental_->look();
      }
    } catch (const Error& error) {
      if (is_needed) throw;
      machine_.trouble = error.what();  // Results can still be fetched over ssh.
    }
    return !machine_.is_settled && !rental_->is_ending() && !books_.intent.address.empty();
  }

  // Returns how long to sleep before the next step.
  std::chrono::milliseconds step() {
    const Intent& intent = books_.intent;
    if (machine_.is_settled && machine_.state != "stopped") return 1s;
    if (books_.is_asked(kStopFile) && !intent.may_have_launched) machine_.stop_reason = "on request";
    if (!rental_ || (!machine_.id.empty() && !rental_->is_ending())) {
      const bool is_out_of_reach = failing_since_ && unix_now() - *failing_since_ > 2 * intent.timeout_s;
      // Deleting a pod ends its job. Any other machine must be told to stop, for as long as it responds.
      if (books_.is_asked(kDiscardFile) && (rental_ || is_out_of_reach)) {
        give_up(rental_ ? "on request, without its results" : "it could not be reached, so its job may still run");
      } else if (!intent.may_have_launched && !reason_not_to_start().empty()) {
        give_up(reason_not_to_start());
      } else if (is_overdue()) {
        give_up(intent.may_have_launched ? "it reached its deadline" : "the job did not start in time" + last_trouble_);
      }
    }
    if (rental_ ? !tend_pod() : machine_.is_settled) return machine_.id.empty() ? 200ms : 500ms;
    try {
      if (!intent.may_have_launched) launch();
      return follow();
    } catch (const Error& error) {
      last_trouble_ = std::string(": ") + error.what();
      // A pod takes a while to accept ssh, whereas waiting does not help with any other machine.
      if (rental_ || intent.may_have_launched) throw;
      give_up(error.what());
      return 0ms;
    }
  }

  void launch() {
    send_parcel(books_.intent, *order_, [&] { return reason_not_to_start().empty() && !is_overdue(); });
    follower_.emplace(books_);
    machine_.state = "ready";
    books_.intent.may_have_launched = true;
    books_.save();
  }

  std::chrono::milliseconds follow() {
    if (!follower_) follower_.emplace(books_);
    switch (follower_->follow()) {
      case Follower::Next::start:
        if (const std::string reason = reason_not_to_start(); reason.empty()) {
          follower_->start(*order_, rental_ ? rental_->limit() : "");
        } else {
          books_.intent.may_have_launched = false;
          give_up(reason);
        }
        return 0ms;
      case Follower::Next::go_on: return 0ms;
      case Follower::Next::rest: return machine_.has_job_started ? 1000ms : 300ms;
      case Follower::Next::leave: give_up(rental_ ? machine_.detail : ""); return 0ms;
    }
    return 0ms;
  }

  Books books_;
  Machine& machine_ = books_.machine;
  const Order* order_;
  std::optional<Rental> rental_;
  std::optional<Follower> follower_;
  std::int64_t look_at_ = 0;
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
void check_key(Books& books) {
  if (books.intent.key_mark == RunPod::key_mark() || books.is_asked(kDiscardFile)) return;
  if (books.machine.id.empty() || !RunPod(books.intent.api, 3, 2).find(books.machine.id)) {
    throw Error(
        std::format("{} may still be billed: RUNPOD_API_KEY is not the key that created its pod, and cannot see it. Set the original key, or abandon the pod with `stallwatch stop --discard`",
                    books.folder.filename().string()));
  }
  books.intent.key_mark = RunPod::key_mark();
  books.save();
}

// Returns no descriptor if a supervisor holds the lock. It retries, because readers also hold the lock briefly.
Descriptor take_lock(const fs::path& folder) {
  Descriptor lock = open_to_append(folder / kStewardLock);
  for (int attempt = 0; attempt < 10; ++attempt) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    std::this_thread::sleep_for(2ms);
  }
  return Descriptor();
}

}  // namespace

fs::path dispatch(RunStart start, const Order& order) {
  const Target& target = order.target;
  const fs::path folder = create_run_folder(runs_home(), start.name);
  start.name = folder.filename();
  std::random_device chance;
  const std::string token = std::format("{}-{:08x}{:04x}", job_title({start.name}), chance(), chance() & 0xffff);
  const bool is_rented = target.kind == "runpod";
  Books books{.folder = folder,
              .machine = {.target = target.name,
                          .kind = target.kind,
                          .state = is_rented ? "creating" : "connecting",
                          .description = target.host,
                          .results_folder = unused_results_folder(target, start.name)},
              .intent = {.token = token,
                         .project = target.project,
                         .folder = fs::path(target.folder) / token,
                         .ssh = target.ssh,
                         .results = target.results,
                         .timeout_s = target.timeout_s,
                         .api = is_rented ? RunPod::address() : "",
                         .key_mark = is_rented ? RunPod::key_mark() : 0,
                         .volume_gb = is_rented ? target.volume_gb : 0,
                         .network_volume = target.network_volume}};
  if (!target.host.empty()) books.intent.address = {"--", target.host};
  const Descriptor lock = take_lock(folder);
  books.save();
  open_to_append(folder / kRemoteOutput);
  if (order.is_kept) open_to_append(folder / kKeepFile);
  SummaryWriter(folder / kPlanFile).write(start);
  start_daemon("sw-steward", lock, [&] { Steward(books, &order).work(); });
  return folder;
}

void revive_steward(const fs::path& folder) {
  const auto machine = read_machine(folder);
  if (!machine || machine->is_followed || !machine->is_billing()) return;
  if (machine->is_rented() && !RunPod::has_key()) {
    throw Error(
        std::format("{} may still be billed. Set RUNPOD_API_KEY so that its pod can be checked", folder.filename().string()));
  }
  const Descriptor lock = take_lock(folder);
  if (!lock) return;
  Books books = Books::load(folder);
  if (!books.machine.is_billing()) return;
  if (books.machine.is_rented()) check_key(books);
  const auto saved_at = fs::last_write_time(folder / kMachineFile);
  start_daemon("sw-steward", lock, [&] { Steward(books, nullptr).work(); });
  // Wait briefly for the first poll, so that the caller shows the pod's current state and not a stale one.
  for (int look = 0; look < 100 && books.machine.is_rented() && !books.machine.is_settled; ++look) {
    if (fs::last_write_time(folder / kMachineFile) != saved_at) break;
    std::this_thread::sleep_for(20ms);
  }
}

}  // namespace stallwatch::targets
