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
    mark("deadline", std::to_string(*machine.deadline));  // earlier than in the request if the price has risen
    words.push_back(std::format("--price={}", *machine.usd_per_hour));
    words.push_back(std::format("--end-by={} {}", books_.intent.job_ends_by, limit));
  }
  words.emplace_back("--");
  words.insert(words.end(), order.command.begin(), order.command.end());
  Json request{{"do", "start"},
               {"words", words},
               {"environment", order.environment},
               {"setup", join(order.target.setup, "\n(exit $?)\n")},  // `set -e` lets `false && true` pass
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
    books_.intent.is_kept = true;  // first, so that no steward ends a pod that has been told to stay
    books_.save();
    mark("kept");
  }
}

void Follower::learn(const Json& job) {
  Machine& machine = books_.machine;
  const std::string state = job.at("state");
  machine.has_job_started = job.at("started");
  const bool waits = state == "pending" || state == "requeued";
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
    machine.detail = machine.kind == "slurm" && machine.id.empty() ? "sbatch refused the job" : "its set-up failed";
}

// Returns whether all that there is has come.
bool Follower::bring_home(bool is_over) {
  constexpr std::int64_t kBetweenLists = 3;
  const bool is_asked = books_.is_asked(kFetchFile) && !is_fetching_all_;
  if (is_asked || (is_over && !std::exchange(has_listed_last_, true))) {
    const Machine& machine = books_.machine;
    results_.list(
        link_,
        {.is_all = true, .is_last_chance = is_over && machine.is_rented(), .may_be_torn = machine.job_status != 0});
    is_fetching_all_ = true;
  } else if (!is_over && results_.is_done() && unix_now() >= list_at_) {
    results_.list(link_, {});
    list_at_ = unix_now() + kBetweenLists;
  }
  // Single events come last: they can be many, and matter least.
  bool is_whole = mirror_record(link_, books_.folder, is_fetching_all_ && results_.is_done());
  const bool had_results = results_.is_done();
  for (const Nanos until = monotonic_now() + kSecond; !results_.is_done() && monotonic_now() < until;)
    results_.fetch(link_);
  is_whole = is_whole && had_results;
  if (is_whole && std::exchange(is_fetching_all_, false)) std::filesystem::remove(books_.folder / kFetchFile);
  return is_whole;
}

void Follower::fetch_again() {
  while (!bring_home(true)) {
  }
}

Follower::Next Follower::follow() {
  Machine& machine = books_.machine;
  pass_wishes_on();
  const Json job = link_.ask({{"do", "look"}});
  if (job.at("state") == "absent") return Next::start;
  learn(job);
  const bool is_over = job.at("state") == "ended";
  if (books_.is_asked(kDiscardFile)) {
    if (!mirror_record(link_, books_.folder, false)) return Next::go_on;
    machine.is_job_over = is_over;
    return is_over ? Next::leave : Next::rest;
  }
  if (!bring_home(is_over)) return Next::go_on;
  if (!is_over) return Next::rest;
  machine.is_job_over = true;
  if (machine.is_rented() && machine.state == "kept" && !has_passed_stop_) return Next::rest;
  machine.has_results = true;
  books_.save();
  if (machine.is_rented()) mark("fetched");
  return Next::leave;
}

}  // namespace stallwatch::targets
