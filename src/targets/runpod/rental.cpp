#include "targets/runpod/rental.hpp"

#include <algorithm>
#include <format>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"
#include "store/layout.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// It opens this one pod, and goes with it.
constexpr const char* kLoginKey = "remote.login";
constexpr const char* kKnownHosts = "remote.hosts";

std::string text_of(const fs::path& path) {
  std::string text = open_to_read(path).read_at(0, 1 << 16);
  if (text.empty()) throw Error("cannot read " + path.string());
  return text;
}

std::string make_login_key(const fs::path& key) {
  if (!fs::exists(key)) run_program({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "stallwatch", "-f", key});
  fs::remove(key.string() + ".pub");
  const Outcome outcome = run_program({"ssh-keygen", "-y", "-f", key});
  if (outcome.status != 0) throw Error("ssh-keygen: " + outcome.complaint);
  return std::string(trim(outcome.output));
}

// As ssh reads a path in an option.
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

std::string Rental::name_prefix() const { return std::format("{}{}-", kPodPrefix, books_.intent.token); }

bool Rental::holds_results() const {
  return books_.intent.may_have_launched && books_.intent.volume_gb > 0 && !machine().has_results &&
         !books_.is_asked(kDiscardFile);
}

void Rental::agree(const Terms& terms) {
  Intent& intent = books_.intent;
  machine().usd_per_hour = terms.usd_per_hour;
  machine().deadline = intent.asked_at + terms.life_s;
  intent.start_by = intent.asked_at + terms.start_within_s;
  intent.job_ends_by = intent.asked_at + terms.job_s;
  intent.grace_s = terms.grace_s;
  limit_ = terms.limit;
}

void Rental::request_pod() {
  const Target& target = order_->target;
  const Offer& offer = order_->offers[offer_];
  Intent& intent = books_.intent;
  const std::string login_key = make_login_key(books_.folder / kLoginKey);
  const std::string watchdog = text_of(order_->package / "targets/watchdog.sh");
  intent.asked_pod = name_prefix() + std::to_string(++intent.requests);
  intent.asked_at = unix_now();
  agree(terms_of(*order_, offer.usd_per_hour));
  machine().state = offer_ == 0 ? "creating" : "trying the next GPU type";
  machine().description = std::format("{} × {}", order_->gpus.value_or(1), offer.gpu);
  books_.save();
  nlohmann::json request{{"name", intent.asked_pod},
                         {"image", target.image},
                         {"gpu", {{"id", offer.gpu}, {"count", order_->gpus.value_or(1)}}},
                         {"cloud", target.cloud == "secure" ? "SECURE" : "COMMUNITY"},
                         {"disk", target.disk_gb},
                         {"ports", {"22/tcp"}},
                         {"startSsh", true},
                         {"args", R"(bash -c 'eval "$STALLWATCH_WATCHDOG"')"},
                         {"env",
                          {{"PUBLIC_KEY", login_key},
                           {"STALLWATCH_WATCHDOG", watchdog},
                           {"STALLWATCH_API", intent.api},
                           {"STALLWATCH_FOLDER", intent.folder},
                           {"STALLWATCH_START_BY", std::to_string(intent.start_by)},
                           {"STALLWATCH_DEADLINE", std::to_string(*machine().deadline)},
                           {"STALLWATCH_GRACE", std::to_string(intent.grace_s)},
                           {"STALLWATCH_VOLUME", std::to_string(intent.volume_gb)}}}};
  if (target.volume_gb > 0) request["mounts"]["persistent"] = {{"size", target.volume_gb}, {"path", target.folder}};

  constexpr int kMostFailures = 4;
  const Creation creation = api_.create(request);
  using enum Creation::Kind;
  if (creation.kind == made) {
    adopt(creation.pod);
    return;
  }
  machine().detail = creation.why;
  if (creation.kind != unclear) intent.asked_pod.clear();
  if (creation.kind == no_capacity || creation.kind == refused || ++failures_ >= kMostFailures) {
    refusals_.push_back(std::format("{}: {}", offer.gpu, creation.why));
    offer_ = creation.kind == refused ? order_->offers.size() : offer_ + 1;
    failures_ = 0;
  }
}

void Rental::adopt(const Pod& pod) {
  Intent& intent = books_.intent;
  intent.asked_pod.clear();
  intent.seen_at = unix_now();
  machine().id = pod.id;
  machine().state = "created";
  machine().detail.clear();
  machine().began_at = intent.asked_at;
  books_.save();
}

void Rental::acquire(bool is_wanted) {
  Intent& intent = books_.intent;
  if (!intent.asked_pod.empty()) {
    intent.had_unclear_answer = true;
    const bool has_had_its_time = unix_now() > intent.asked_at + (2 * intent.timeout_s);
    const auto pods = api_.own_pods();
    if (const auto pod = std::ranges::find(pods, intent.asked_pod, &Pod::name); pod != pods.end()) {
      adopt(*pod);
    } else if (has_had_its_time) {
      intent.asked_pod.clear();
    }
  } else if (is_wanted && offer_ < order_->offers.size()) {
    request_pod();
  } else {
    remove_doubles();
    machine().usd_per_hour.reset();
    machine().detail = is_wanted ? join(refusals_, "; ") : "";
    note_end("not created");
  }
}

// A request that had no clear answer may yet be carried out, long after.
void Rental::remove_doubles() const {
  if (!books_.intent.had_unclear_answer) return;
  for (const Pod& pod : api_.own_pods()) {
    if (pod.name.starts_with(name_prefix()) && pod.id != machine().id) api_.remove(pod.id);
  }
}

void Rental::note_end(const std::string& state) {
  constexpr std::int64_t kRecently = 30;
  Machine& pod = machine();
  const bool was_stopped = pod.ended_at.has_value();
  if (!was_stopped && pod.began_at) {
    pod.is_end_known = pod.is_end_known && unix_now() - books_.intent.seen_at <= kRecently;
    pod.ended_at = unix_now();
  }
  if (!is_ending() && pod.began_at && !was_stopped) pod.detail = "by its watchdog, or by hand";
  if (state == "deleted" && books_.intent.may_have_launched && !pod.has_results)
    pod.detail += std::string(pod.detail.empty() ? "" : "; ") + "any results not yet fetched are lost";
  pod.state = state;
  pod.deadline.reset();
  pod.stopped_usd_per_month.reset();
  if (state == "stopped") {
    pod.stopped_usd_per_month = static_cast<double>(books_.intent.volume_gb) * kStoppedUsdPerGbMonth;
  } else {
    fs::remove(books_.folder / kLoginKey);
  }
  if (!books_.intent.may_have_launched) pod.job_status = 1;
  pod.is_job_over = pod.is_settled = true;
}

void Rental::begin_to_end(const std::string& why) {
  machine().state = holds_results() ? "stopping" : "deleting";
  machine().detail = why;
  machine().is_settled = false;
  books_.save();
}

void Rental::wake() {
  constexpr std::int64_t kTimeToFetch = 1200;  // a little over the watchdog's
  const Machine stopped = machine();
  machine().earlier_uptime_s += *stopped.ended_at - *stopped.began_at;
  machine().began_at = books_.intent.seen_at = unix_now();
  machine().ended_at.reset();
  machine().deadline = unix_now() + kTimeToFetch;
  machine().state = "created";
  machine().detail = "started again, for its results";
  machine().is_settled = books_.intent.is_kept = false;
  books_.intent.address.clear();
  books_.save();
  try {
    api_.act(machine().id, "start");
  } catch (const Error&) {
    if (api_.find(machine().id).value_or(Pod{}).status != "EXITED") return;
    machine() = stopped;
    fs::remove(books_.folder / kFetchFile);
    throw;
  }
}

void Rental::look() {
  Intent& intent = books_.intent;
  remove_doubles();
  const auto pod = api_.find(machine().id);
  if (!pod) {
    const bool may_be_unlisted_yet =
        !is_ending() && intent.address.empty() && unix_now() - *machine().began_at <= intent.timeout_s;
    if (!may_be_unlisted_yet) note_end("deleted");
    return;
  }
  const bool is_down = pod->status == "EXITED" || pod->status == "ERROR";
  if (is_down && holds_results()) {
    note_end("stopped");
    return;
  }
  if (!is_down) intent.seen_at = unix_now();
  if (!is_ending() && is_down) begin_to_end("it had stopped");
  if (!is_ending() && order_ != nullptr && !intent.may_have_launched) {
    const double price =
        std::max(pod->usd_per_hour, order_->offers[std::min(offer_, order_->offers.size() - 1)].usd_per_hour);
    agree(terms_of(*order_, price));
    if (price > order_->target.max_price.value_or(price))
      begin_to_end(std::format("it costs {} an hour, over max_price", format_dollars(price)));
  }
  if (is_ending() && holds_results()) {
    api_.act(pod->id, "stop");
  } else if (is_ending()) {
    api_.remove(pod->id);
  } else if (!pod->host.empty()) {
    intent.address = address_of(*pod, books_.folder);
  }
}

}  // namespace stallwatch::targets
