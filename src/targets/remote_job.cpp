#include "targets/remote_job.hpp"

#include <format>

#include "base/text.hpp"
#include "events/clock.hpp"
#include "runs/remote.hpp"
#include "store/layout.hpp"
#include "targets/mirror.hpp"

namespace stallwatch::targets {

void RemoteJob::mark(const char* name, const std::string& text) {
  connection_.ask({{"do", "mark"}, {"name", name}, {"text", text}});
}

void RemoteJob::start(const Submission& submission, const std::string& limit) {
  const Machine& machine = remote_.machine;
  const std::string name = remote_.folder.filename();
  std::vector<std::string> words = submission.options;
  words.insert(words.end(), {"--name=" + name, "--no-verdict"});
  if (machine.is_rented()) {
    // This is earlier than in the create request if the price has risen.
    mark("deadline", std::to_string(*machine.deadline));
    words.push_back(std::format("--price={}", *machine.usd_per_hour));
    words.push_back(std::format("--end-by={} {}", remote_.spec.job_ends_by, limit));
  }
  words.emplace_back("--");
  words.insert(words.end(), submission.command.begin(), submission.command.end());
  Json request{
      {"do", "start"},
      {"words", words},
      {"environment", submission.environment},
      {"setup", join(submission.target.setup, "\n(exit $?)\n")},  // `set -e` alone would let `false && true` pass.
      {"start_in", submission.start_in}};
  if (machine.kind == "slurm") {
    request["sbatch"] = submission.target.sbatch;
    request["sbatch"].insert(request["sbatch"].begin(), "--job-name=" + name);
    if (submission.gpus) request["sbatch"].push_back(std::format("--gpus-per-node={}", *submission.gpus));
  }
  connection_.ask(request);
}

void RemoteJob::forward_requests() {
  if (remote_.is_requested(kStopFile)) {
    if (std::exchange(has_passed_stop_, true)) return;
    mark("stop");
    has_listed_last_ = false;
  } else if (remote_.is_requested(kKeepFile) && !std::exchange(has_passed_keep_, true)) {
    remote_.spec.is_kept = true;  // Save this first, so that no supervisor deletes a pod that was told to stay.
    remote_.save();
    mark("kept");
  }
}

void RemoteJob::update_state(const Json& job) {
  Machine& machine = remote_.machine;
  const std::string state = job.at("state");
  machine.has_job_started = job.at("started");
  const bool waits = state != "running" && state != "ended";
  const bool is_kept = remote_.spec.is_kept && machine.has_job_started;
  machine.state = waits ? state : is_kept ? "kept" : "ready";
  machine.detail = job.value("detail", "");
  if (is_kept) machine.deadline.reset();
  if (job.contains("id")) machine.id = job["id"];
  if (!job.value("nodes", "").empty()) machine.description = job["nodes"];
  if (state != "ended") {
    if (!waits && !machine.has_job_started) machine.detail = "setting up";
    return;
  }
  if (job.contains("status")) machine.job_status = job["status"];
  machine.stop_reason = job.value("stop_reason", !machine.has_job_started && has_passed_stop_ ? "on request" : "");
  if (!machine.has_job_started && machine.stop_reason.empty())
    machine.detail =
        machine.kind == "slurm" && machine.id.empty() ? "sbatch refused the job" : "its setup commands failed";
}

void RemoteJob::list(bool is_over) {
  constexpr std::int64_t kListIntervalSeconds = 3;
  using enum Results::Scope;
  const bool is_requested = remote_.is_requested(kFetchFile) && !is_fetching_all_;
  if (is_requested || (is_over && !has_listed_last_)) {
    const bool is_last_chance = is_over && remote_.machine.is_rented();
    results_.list(connection_, is_last_chance ? whole_pod : results);
    if (is_last_chance) results_.note_missing();
    has_listed_last_ = is_over;
    is_fetching_all_ = true;
    save_failure_.clear();
  } else if (!is_over && results_.is_done() && unix_now() >= list_at_) {
    results_.list(connection_, changed);
    list_at_ = unix_now() + kListIntervalSeconds;
  }
}

// Returns whether everything available so far has been copied.
bool RemoteJob::copy_record() {
  try {
    record_failure_.clear();
    // Detail files come last, because they can be large and matter least.
    return mirror_record(connection_, remote_.folder, is_fetching_all_ && results_.is_done());
  } catch (const ConnectionError&) {
    throw;
  } catch (const std::runtime_error& error) {
    record_failure_ = printable(error.what());
    return true;
  }
}

// Returns whether every listed file has been fetched or has failed.
bool RemoteJob::download() {
  const bool is_whole = copy_record() && results_.is_done();
  for (const Nanos until = monotonic_now() + kSecond; !results_.is_done() && monotonic_now() < until;)
    results_.fetch(connection_);
  if (is_whole) remote_.machine.fetch_error = results_.failure().empty() ? record_failure_ : results_.failure();
  return is_whole;
}

void RemoteJob::fetch_again(Results::Scope scope) {
  results_.list(connection_, scope);
  is_fetching_all_ = true;
  while (!download()) {
  }
  remote_.machine.has_results = remote_.machine.fetch_error.empty();
}

// A pod that cannot be stopped without losing files keeps running until they are fetched or its watchdog ends it.
RemoteJob::Next RemoteJob::save_for_stop() {
  Machine& machine = remote_.machine;
  if (!remote_.spec.has_volume()) return Next::wait;
  if (save_failure_.empty()) {
    const Json answer = connection_.ask({{"do", "save"}});
    save_failure_ = printable(answer.value("failure", ""));
    if (save_failure_.empty()) machine.state = "saving";
    if (answer.contains("is_saving")) return Next::proceed;
  }
  machine.detail = save_failure_;
  if (!save_failure_.empty()) return Next::wait;
  mark("parked");
  return Next::leave;
}

// Handles a finished job, once its results have been fetched or have failed.
RemoteJob::Next RemoteJob::conclude() {
  Machine& machine = remote_.machine;
  machine.is_job_over = true;
  if (!machine.is_rented()) {
    machine.has_results = machine.fetch_error.empty();
    return Next::leave;
  }
  if (machine.state == "kept" && !has_passed_stop_) return Next::wait;
  if (!machine.fetch_error.empty()) return save_for_stop();
  if (results_.is_loss_unknown())
    machine.detail += "; any files that the job wrote outside the volume were lost with its container";
  if (machine.detail.starts_with("; ")) machine.detail.erase(0, 2);
  results_.note_missing();
  machine.has_results = true;
  remote_.save();
  mark("fetched");
  return Next::leave;
}

RemoteJob::Next RemoteJob::follow() {
  forward_requests();
  const Json job = connection_.ask({{"do", "look"}});
  remote_.spec.folder = job.value("folder", remote_.spec.folder);
  if (job.at("state") == "absent") return Next::start;
  update_state(job);
  const bool is_over = job.at("state") == "ended";
  if (remote_.is_requested(kDiscardFile)) {
    if (!copy_record()) return Next::proceed;
    remote_.machine.is_job_over = is_over;
    remote_.machine.fetch_error.clear();
    return is_over ? Next::leave : Next::wait;
  }
  list(is_over);
  if (!download()) return Next::proceed;
  const Next next = is_over ? conclude() : Next::wait;
  if (std::exchange(is_fetching_all_, false) && remote_.is_requested(kFetchFile)) {
    // Save first, because the requester reads the outcome as soon as the request file is gone.
    remote_.try_to_save();
    unlink((remote_.folder / kFetchFile).c_str());
  }
  return next;
}

}  // namespace stallwatch::targets
