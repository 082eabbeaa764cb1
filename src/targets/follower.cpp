#include "targets/follower.hpp"

#include <format>

#include "base/text.hpp"
#include "events/clock.hpp"
#include "runs/remote.hpp"
#include "store/layout.hpp"
#include "targets/mirror.hpp"

namespace stallwatch::targets {

void Follower::mark(const char* name, const std::string& text) {
  link_.ask({{"do", "mark"}, {"name", name}, {"text", text}});
}

void Follower::start(const Order& order, const std::string& limit) {
  const Machine& machine = books_.machine;
  const std::string name = books_.folder.filename();
  std::vector<std::string> words = order.options;
  words.insert(words.end(), {"--name=" + name, "--no-verdict"});
  if (machine.is_rented()) {
    // This is earlier than in the create request if the price has risen.
    mark("deadline", std::to_string(*machine.deadline));
    words.push_back(std::format("--price={}", *machine.usd_per_hour));
    words.push_back(std::format("--end-by={} {}", books_.intent.job_ends_by, limit));
  }
  words.emplace_back("--");
  words.insert(words.end(), order.command.begin(), order.command.end());
  Json request{{"do", "start"},
               {"words", words},
               {"environment", order.environment},
               {"setup", join(order.target.setup, "\n(exit $?)\n")},  // `set -e` alone would let `false && true` pass.
               {"start_in", order.start_in}};
  if (machine.kind == "slurm") {
    request["sbatch"] = order.target.sbatch;
    request["sbatch"].insert(request["sbatch"].begin(), "--job-name=" + name);
    if (order.gpus) request["sbatch"].push_back(std::format("--gpus-per-node={}", *order.gpus));
  }
  link_.ask(request);
}

void Follower::pass_wishes_on() {
  if (books_.is_asked(kStopFile)) {
    if (std::exchange(has_passed_stop_, true)) return;
    mark("stop");
    has_listed_last_ = false;
  } else if (books_.is_asked(kKeepFile) && !std::exchange(has_passed_keep_, true)) {
    books_.intent.is_kept = true;  // Save this first, so that no supervisor deletes a pod that was told to stay.
    books_.save();
    mark("kept");
  }
}

void Follower::learn(const Json& job) {
  Machine& machine = books_.machine;
  const std::string state = job.at("state");
  machine.has_job_started = job.at("started");
  const bool waits = state != "running" && state != "ended";
  const bool is_kept = books_.intent.is_kept && machine.has_job_started;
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
    machine.detail = machine.kind == "slurm" && machine.id.empty() ? "sbatch refused the job" : "its setup commands failed";
}

void Follower::list(bool is_over) {
  constexpr std::int64_t kBetweenLists = 3;
  using enum Results::Scope;
  const bool is_asked = books_.is_asked(kFetchFile) && !is_fetching_all_;
  if (is_asked || (is_over && !has_listed_last_)) {
    const bool is_last_chance = is_over && books_.machine.is_rented();
    results_.list(link_, is_last_chance ? whole_pod : results);
    if (is_last_chance) results_.note_missing();
    has_listed_last_ = is_over;
    is_fetching_all_ = true;
    save_failure_.clear();
  } else if (!is_over && results_.is_done() && unix_now() >= list_at_) {
    results_.list(link_, changed);
    list_at_ = unix_now() + kBetweenLists;
  }
}

// Returns whether everything available so far has been copied.
bool Follower::copy_record() {
  try {
    record_failure_.clear();
    // Detail files come last, because they can be large and matter least.
    return mirror_record(link_, books_.folder, is_fetching_all_ && results_.is_done());
  } catch (const LinkError&) {
    throw;
  } catch (const std::runtime_error& error) {
    record_failure_ = printable(error.what());
    return true;
  }
}

// Returns whether every listed file has been fetched or has failed.
bool Follower::bring_home() {
  const bool is_whole = copy_record() && results_.is_done();
  for (const Nanos until = monotonic_now() + kSecond; !results_.is_done() && monotonic_now() < until;)
    results_.fetch(link_);
  if (is_whole) books_.machine.fetch_error = results_.failure().empty() ? record_failure_ : results_.failure();
  return is_whole;
}

void Follower::fetch_again(Results::Scope scope) {
  results_.list(link_, scope);
  is_fetching_all_ = true;
  while (!bring_home()) {
  }
  books_.machine.has_results = books_.machine.fetch_error.empty();
}

// A pod that cannot be stopped without losing files keeps running until they are fetched or its watchdog ends it.
Follower::Next Follower::save_for_stop() {
  Machine& machine = books_.machine;
  if (!books_.intent.has_volume()) return Next::rest;
  if (save_failure_.empty()) {
    const Json answer = link_.ask({{"do", "save"}});
    save_failure_ = printable(answer.value("failure", ""));
    if (save_failure_.empty()) machine.state = "saving";
    if (answer.contains("is_saving")) return Next::go_on;
  }
  machine.detail = save_failure_;
  if (!save_failure_.empty()) return Next::rest;
  mark("parked");
  return Next::leave;
}

// Handles a finished job, once its results have been fetched or have failed.
Follower::Next Follower::conclude() {
  Machine& machine = books_.machine;
  machine.is_job_over = true;
  if (!machine.is_rented()) {
    machine.has_results = machine.fetch_error.empty();
    return Next::leave;
  }
  if (machine.state == "kept" && !has_passed_stop_) return Next::rest;
  if (!machine.fetch_error.empty()) return save_for_stop();
  if (results_.is_loss_unknown())
    machine.detail += "; any files that the job wrote outside the volume were lost with its container";
  if (machine.detail.starts_with("; ")) machine.detail.erase(0, 2);
  results_.note_missing();
  machine.has_results = true;
  books_.save();
  mark("fetched");
  return Next::leave;
}

Follower::Next Follower::follow() {
  pass_wishes_on();
  const Json job = link_.ask({{"do", "look"}});
  books_.intent.folder = job.value("folder", books_.intent.folder);
  if (job.at("state") == "absent") return Next::start;
  learn(job);
  const bool is_over = job.at("state") == "ended";
  if (books_.is_asked(kDiscardFile)) {
    if (!copy_record()) return Next::go_on;
    books_.machine.is_job_over = is_over;
    books_.machine.fetch_error.clear();
    return is_over ? Next::leave : Next::rest;
  }
  list(is_over);
  if (!bring_home()) return Next::go_on;
  const Next next = is_over ? conclude() : Next::rest;
  if (std::exchange(is_fetching_all_, false) && books_.is_asked(kFetchFile)) {
    // Save first, because the requester reads the outcome as soon as the request file is gone.
    books_.try_to_save();
    unlink((books_.folder / kFetchFile).c_str());
  }
  return next;
}

}  // namespace stallwatch::targets
