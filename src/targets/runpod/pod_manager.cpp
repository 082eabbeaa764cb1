#include "targets/runpod/pod_manager.hpp"

#include <algorithm>
#include <format>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"
#include "store/layout.hpp"
#include "targets/results.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

std::string text_of(const fs::path& path) {
  std::string text = open_to_read(path).read_at(0, 1 << 16);
  if (text.empty()) throw Error("cannot read " + path.string());
  return text;
}

std::string make_login_key(const fs::path& key) {
  if (!fs::exists(key)) run_program({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "stallwatch", "-f", key});
  fs::remove(key.string() + ".pub");
  const Outcome outcome = run_program({"ssh-keygen", "-y", "-f", key});
  if (outcome.status != 0) throw Error("ssh-keygen: " + outcome.error_output);
  return std::string(trim(outcome.output));
}

// Quotes a path for use in an ssh option.
std::string ssh_path(const fs::path& path) {
  std::string quoted = "\"";
  for (const char letter : path.native())
    quoted.append(letter == '%' ? "%" : letter == '"' || letter == '\\' ? "\\" : "").push_back(letter);
  return quoted + '"';
}

std::vector<std::string> address_of(const Pod& pod, const fs::path& folder) {
  return {"-oIdentityFile=" + ssh_path(folder / kLoginKey),
          "-oIdentitiesOnly=yes",
          "-oUserKnownHostsFile=" + ssh_path(folder / kKnownHosts),
          "-oHostKeyAlias=pod",
          "-oStrictHostKeyChecking=accept-new",
          "-oLogLevel=error",
          "-oControlPath=none",
          "-oForwardAgent=no",
          std::format("-p{}", pod.port),
          "-l" + pod.user,
          "--",
          pod.host};
}

}  // namespace

std::string PodManager::name_prefix() const { return std::format("{}{}-", kPodPrefix, remote_.spec.token); }

bool PodManager::holds_results() const {
  return remote_.spec.may_have_launched && remote_.spec.has_volume() && !machine().has_results &&
         !remote_.is_requested(kDiscardFile);
}

void PodManager::set_budget(const PodBudget& budget) {
  RemoteSpec& spec = remote_.spec;
  machine().usd_per_hour = budget.usd_per_hour;
  machine().deadline = spec.asked_at + budget.life_s;
  spec.start_by = spec.asked_at + budget.start_within_s;
  spec.job_ends_by = spec.asked_at + budget.job_s;
  spec.grace_s = budget.grace_s;
  limit_ = budget.limit;
}

nlohmann::json PodManager::describe_pod(const Offer& offer) const {
  using nlohmann::json;
  const Target& target = submission_->target;
  const RemoteSpec& spec = remote_.spec;
  // Override the entrypoint, because a server image would take plain arguments as its own and never run the watchdog.
  const json command{{"entrypoint", json::array({"bash", "-c"})},
                     {"cmd", json::array({R"(eval "$STALLWATCH_WATCHDOG")"})}};
  json request{
      {"image", target.image},
      {"gpu", {{"id", offer.gpu}, {"count", submission_->gpus.value_or(1)}, {"minCudaVersion", min_cuda_of(target)}}},
      {"cloud", target.cloud == "secure" ? "SECURE" : "COMMUNITY"},
      {"disk", target.disk_gb},
      {"ports", {"22/tcp"}},
      {"startSsh", true},
      {"args", command.dump()},
      {"env",
       {{"PUBLIC_KEY", make_login_key(remote_.folder / kLoginKey)},
        {"STALLWATCH_WATCHDOG", text_of(submission_->package / "targets/watchdog.sh")},
        {"STALLWATCH_API", spec.api},
        {"STALLWATCH_FOLDER", spec.folder},
        {"STALLWATCH_START_BY", std::to_string(spec.start_by)},
        {"STALLWATCH_DEADLINE", std::to_string(*machine().deadline)},
        {"STALLWATCH_GRACE", std::to_string(spec.grace_s)},
        {"STALLWATCH_VOLUME", spec.has_volume() ? "1" : "0"}}}};
  if (target.volume_gb > 0) request["mounts"]["persistent"] = {{"size", target.volume_gb}, {"path", target.folder}};
  if (!target.network_volume.empty()) {
    request["mounts"]["network"].push_back({{"volumeId", target.network_volume}, {"path", target.folder}});
    request["dataCenterIds"].push_back(submission_->data_center);
  }
  return request;
}

void PodManager::request_pod() {
  const Offer& offer = submission_->offers[offer_];
  RemoteSpec& spec = remote_.spec;
  const PodBudget budget = budget_of(*submission_, offer.usd_per_hour, spent_usd_);
  if (budget.life_s < kShortestLifeSeconds) {
    refusals_.push_back(std::format("{}: too little remains of {}", offer.gpu, budget.limit));
    ++offer_;
    return;
  }
  spec.asked_at = unix_now();
  set_budget(budget);
  nlohmann::json request = describe_pod(offer);
  request["name"] = spec.asked_pod = name_prefix() + std::to_string(++spec.requests);
  machine().state = bad_hosts_ > 0 ? "trying another host" : offer_ == 0 ? "creating" : "trying the next GPU type";
  machine().description = std::format("{} × {}", submission_->gpus.value_or(1), offer.gpu);
  remote_.save();

  constexpr int kMostFailures = 4;
  const Creation creation = api_.create(request);
  using enum Creation::Kind;
  if (creation.kind == made) {
    adopt(creation.pod);
    return;
  }
  machine().detail = creation.why;
  if (creation.kind != unclear) spec.asked_pod.clear();
  if (creation.kind == no_capacity || creation.kind == refused || ++failures_ >= kMostFailures) {
    refusals_.push_back(std::format("{}: {}", offer.gpu, creation.why));
    offer_ = creation.kind == refused ? submission_->offers.size() : offer_ + 1;
    failures_ = bad_hosts_ = 0;
  }
}

void PodManager::adopt(const Pod& pod) {
  RemoteSpec& spec = remote_.spec;
  spec.asked_pod.clear();
  spec.seen_at = unix_now();
  machine().id = pod.id;
  machine().state = "created";
  machine().detail.clear();
  if (machine().ended_at) machine().earlier_uptime_s += *machine().ended_at - *machine().began_at;
  machine().ended_at.reset();
  machine().began_at = spec.asked_at;
  remote_.save();
}

void PodManager::acquire(bool is_wanted) {
  RemoteSpec& spec = remote_.spec;
  if (!spec.asked_pod.empty()) {
    spec.had_unclear_answer = true;
    const bool has_had_its_time = unix_now() > spec.asked_at + (2 * spec.timeout_s);
    const auto pods = api_.own_pods();
    if (const auto pod = std::ranges::find(pods, spec.asked_pod, &Pod::name); pod != pods.end()) {
      adopt(*pod);
    } else if (has_had_its_time) {
      spec.asked_pod.clear();
    }
  } else if (is_wanted && offer_ < submission_->offers.size()) {
    request_pod();
  } else {
    remove_duplicates();
    if (!machine().began_at) machine().usd_per_hour.reset();
    machine().detail = is_wanted ? join(refusals_, "; ") : "";
    note_end("not created");
  }
}

// A create request whose outcome was unknown may still succeed much later.
void PodManager::remove_duplicates() const {
  if (!remote_.spec.had_unclear_answer) return;
  for (const Pod& pod : api_.own_pods()) {
    if (pod.name.starts_with(name_prefix()) && pod.id != machine().id) api_.remove(pod.id);
  }
}

// The REST API cannot request a host with a public address, so a host without one is detected by a timeout.
void PodManager::check_host(const Pod& pod) {
  const Target& target = submission_->target;
  const double price =
      std::max(pod.usd_per_hour, submission_->offers[std::min(offer_, submission_->offers.size() - 1)].usd_per_hour);
  set_budget(budget_of(*submission_, price, spent_usd_));
  const bool lacks_address = target.cloud == "community" && pod.status == "RUNNING" && pod.host.empty();
  unreachable_since_ = lacks_address ? std::optional(unreachable_since_.value_or(unix_now())) : std::nullopt;
  if (price > target.max_price.value_or(price)) {
    begin_to_end(std::format("it costs {} an hour, over max_price", format_dollars(price)));
  } else if (pod.status == "ERROR") {
    reject_host("its container could not start; check image and min_cuda");
  } else if (lacks_address && unix_now() - *unreachable_since_ > 4 * target.timeout_s) {
    reject_host(R"(its host has no public address; every host has one with cloud = "secure")");
  }
}

void PodManager::reject_host(const std::string& why) {
  constexpr int kHostsOfEachType = 2;
  if (offer_ < submission_->offers.size())
    refusals_.push_back(std::format("{}: {}", submission_->offers[offer_].gpu, why));
  if (++bad_hosts_ >= kHostsOfEachType) {
    ++offer_;
    failures_ = bad_hosts_ = 0;
  }
  is_replacing_ = offer_ < submission_->offers.size();
  begin_to_end(why);
}

// Call this only once the rejected pod is gone, so that two pods are never billed at once.
void PodManager::try_another_host() {
  Machine& pod = machine();
  pod.ended_at = unix_now();
  spent_usd_ += *pod.usd_per_hour * static_cast<double>(*pod.ended_at - *pod.began_at) / 3600;
  pod.id.clear();
  pod.state = "trying another host";
  remote_.spec.address.clear();
  fs::remove(remote_.folder / kKnownHosts);
  unreachable_since_.reset();
  is_replacing_ = false;
}

// A pod in state ERROR is billed, and can only be started or deleted. Once started, it can be stopped.
void PodManager::stop_failed_pod() {
  constexpr int kMostRefusals = 3;
  if (!is_ending()) begin_to_end("its container failed");
  auto refusal = api_.act(machine().id, "start");
  if (!refusal) refusal = api_.act(machine().id, "stop");
  if (!refusal) return;
  const bool is_past_deadline = machine().deadline && unix_now() > *machine().deadline;
  if (++refused_stops_ < kMostRefusals || (!is_past_deadline && remote_.spec.network_volume.empty()))
    throw Error(*refusal);
  machine().detail = "its container failed, and it could not be stopped";
  api_.remove(machine().id);
}

void PodManager::note_losses() {
  Machine& pod = machine();
  const auto add = [&](const std::string& text) { pod.detail += (pod.detail.empty() ? "" : "; ") + text; };
  if (!pod.has_results && !remote_.spec.network_volume.empty()) {
    add(std::format("results not yet fetched are in {} on network volume {}", remote_.spec.folder,
                    remote_.spec.network_volume));
    return;
  }
  const std::vector<std::string> lost = Results(remote_).still_missing();
  pod.has_lost_files = !lost.empty();
  if (lost.empty()) {
    if (!pod.has_results) add("any results not yet fetched are lost");
    return;
  }
  add("lost: " + name_some(lost));
  try {
    replace_file(remote_.folder / kLostFile, join(lost, "\n") + '\n');
  } catch (const Error& error) {
    add(error.what());
  }
}

void PodManager::note_end(const std::string& state) {
  constexpr std::int64_t kRecently = 30;
  Machine& pod = machine();
  const bool was_stopped = pod.ended_at.has_value();
  if (!was_stopped && pod.began_at) {
    pod.is_end_known = pod.is_end_known && unix_now() - remote_.spec.seen_at <= kRecently;
    pod.ended_at = unix_now();
  }
  if (!is_ending() && pod.began_at && !was_stopped) pod.detail = "by its watchdog, or manually";
  if (state == "deleted" && remote_.spec.may_have_launched) note_losses();
  // A fetch request that this restart did not serve must not restart the pod again and again.
  if (pod.earlier_uptime_s > 0 && !was_stopped) fs::remove(remote_.folder / kFetchFile);
  pod.state = state;
  pod.deadline.reset();
  pod.stopped_usd_per_month.reset();
  if (state != "stopped") {
    fs::remove(remote_.folder / kLoginKey);
  } else if (remote_.spec.volume_gb > 0) {
    pod.stopped_usd_per_month = static_cast<double>(remote_.spec.volume_gb) * kStoppedUsdPerGbMonth;
  }
  if (!remote_.spec.may_have_launched) pod.job_status = 1;
  pod.is_job_over = pod.is_settled = true;
}

void PodManager::begin_to_end(const std::string& why) {
  machine().state = holds_results() ? "stopping" : "deleting";
  machine().detail = why;
  machine().is_settled = false;
  remote_.save();
}

void PodManager::restart_for_fetch() {
  constexpr std::int64_t kTimeToFetch = 1200;  // This is slightly longer than the watchdog allows.
  const Machine stopped = machine();
  machine().earlier_uptime_s += *stopped.ended_at - *stopped.began_at;
  machine().began_at = remote_.spec.seen_at = unix_now();
  machine().ended_at.reset();
  machine().deadline = unix_now() + kTimeToFetch;
  machine().state = "created";
  machine().detail = "restarted to fetch its results";
  machine().fetch_error.clear();
  machine().is_settled = remote_.spec.is_kept = false;
  remote_.spec.address.clear();
  remote_.save();
  try {
    // Another user may have rented the host's GPUs since, and fetching needs none.
    if (const auto refusal = api_.act(machine().id, "start"); refusal && api_.start_without_gpu(machine().id))
      throw Error(*refusal + "; try again later, or start it with zero GPUs in RunPod's console and then fetch");
  } catch (const Error&) {
    if (api_.find(machine().id).value_or(Pod{}).status != "EXITED") return;
    machine() = stopped;
    fs::remove(remote_.folder / kFetchFile);
    throw;
  }
}

void PodManager::poll() {
  RemoteSpec& spec = remote_.spec;
  remove_duplicates();
  const auto pod = api_.find(machine().id);
  if (!pod) {
    const bool may_be_unlisted_yet =
        !is_ending() && spec.address.empty() && unix_now() - *machine().began_at <= spec.timeout_s;
    if (is_replacing_) {
      try_another_host();
    } else if (!may_be_unlisted_yet) {
      note_end("deleted");
    }
    return;
  }
  const bool is_stopped = pod->status == "EXITED";
  if (is_stopped && holds_results()) {
    note_end("stopped");
    return;
  }
  if (!is_stopped) spec.seen_at = unix_now();
  if (pod->status == "ERROR" && holds_results()) {
    stop_failed_pod();
    return;
  }
  if (!is_ending() && is_stopped) begin_to_end("it had stopped");
  if (!is_ending() && submission_ != nullptr && !spec.may_have_launched) check_host(*pod);
  if (!is_ending() && pod->status == "ERROR") begin_to_end("its container failed");
  if (is_ending() && holds_results()) {
    if (const auto refusal = api_.act(pod->id, "stop")) throw Error(*refusal);
  } else if (is_ending()) {
    api_.remove(pod->id);
  } else if (!pod->host.empty()) {
    spec.address = address_of(*pod, remote_.folder);
  }
}

}  // namespace stallwatch::targets
