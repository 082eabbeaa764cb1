#include "targets/runpod/api.hpp"

#include <xxhash.h>

#include <algorithm>
#include <format>
#include <thread>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"

namespace stallwatch::targets {
namespace {

using Json = nlohmann::json;

constexpr const char* kGraphQl = "/graphql";

std::string key() { return std::string(trim(environment_variable("RUNPOD_API_KEY"))); }

std::string escape(std::string_view text) {
  std::string escaped;
  for (const unsigned char letter : text)
    escaped += std::isalnum(letter) != 0 ? std::format("{:c}", letter) : std::format("%{:02X}", letter);
  return escaped;
}

// Returns T's default for a member that is missing or null.
template <class T>
T member(const Json& object, const char* pointer) {
  const Json::json_pointer path(pointer);
  return object.contains(path) && !object[path].is_null() ? object[path].get<T>() : T{};
}

std::string explain(const net::Reply& reply) {
  const Json body = Json::parse(reply.body, nullptr, false);
  std::vector<std::string> details;
  for (const Json& error : member<std::vector<Json>>(body, "/errors"))
    details.push_back(error.is_string() ? error.get<std::string>() : member<std::string>(error, "/message"));
  if (const auto detail = member<std::string>(body, "/detail"); !detail.empty())
    details.insert(details.begin(), detail);
  if (reply.status == 401) details = {"RUNPOD_API_KEY was rejected"};
  std::string text = std::format("RunPod: {}{}{}", reply.describe(), details.empty() ? "" : ", ", join(details, "; "));
  for (std::size_t at = 0; (at = text.find(key(), at)) != std::string::npos; at += 3)
    text.replace(at, key().size(), "***");
  return text.substr(0, 500);
}

Json body_of(const net::Reply& reply) {
  if (!reply.is_success()) throw Error(explain(reply));
  Json body = Json::parse(reply.body, nullptr, false);
  if (!body.is_object()) throw Error("RunPod's response is not JSON");
  return body;
}

Pod pod_of(const Json& pod) {
  return {.id = pod.at("id"),
          .name = pod.at("name"),
          .status = pod.at("status"),
          .gpu = member<std::string>(pod, "/gpu/id"),
          .usd_per_hour = member<double>(pod, "/cost"),
          .deadline = parse_integer(member<std::string>(pod, "/env/STALLWATCH_DEADLINE")),
          .host = member<std::string>(pod, "/ssh/direct/host"),
          .port = member<std::int64_t>(pod, "/ssh/direct/port"),
          .user = member<std::string>(pod, "/ssh/direct/username")};
}

bool is_transient(const net::Reply& reply) { return reply.status == 0 || reply.status == 429 || reply.status >= 500; }

void wait_after(const net::Reply& reply, int failures) {
  const auto asked = std::chrono::seconds(std::min<std::int64_t>(reply.retry_after_s.value_or(0), 60));
  std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(asked, std::chrono::milliseconds(100 << failures)));
}

}  // namespace

std::string RunPod::address() {
  const std::string given = environment_variable("STALLWATCH_RUNPOD_URL");
  std::string address = !given.empty() ? given : "https://api.runpod.io/v2";
  if (!address.starts_with("https://"))
    throw bad_input("STALLWATCH_RUNPOD_URL must begin with https://, because the API key is sent to it");
  return address;
}

bool RunPod::has_key() { return !key().empty(); }

std::int64_t RunPod::key_mark() { return XXH32(key().data(), key().size(), 0); }

RunPod::RunPod(std::string address, std::int64_t timeout_s, int tries)
    : address_(std::move(address)), timeout_s_(timeout_s), tries_(tries) {
  if (!has_key()) throw bad_input("RUNPOD_API_KEY is not set. Set it to your RunPod API key");
}

net::Reply RunPod::call(const std::string& method, const std::string& path, const std::string& body) const {
  // The GraphQL endpoint is beside the REST API's version path, not under it.
  const std::string url = (path == kGraphQl ? address_.substr(0, address_.rfind('/')) : address_) + path;
  return net::send({.method = method, .url = url, .bearer = key(), .json = body, .timeout_s = timeout_s_});
}

net::Reply RunPod::call_with_retries(const std::string& method, const std::string& path,
                                     const std::string& body) const {
  for (int tried = 1;; ++tried) {
    net::Reply reply = call(method, path, body);
    if (tried >= tries_ || !is_transient(reply)) return reply;
    wait_after(reply, tried);
  }
}

std::map<std::string, double> RunPod::prices(const std::string& cloud) const {
  constexpr std::int64_t kMostSkewSeconds = 30;
  const net::Reply reply = call_with_retries("GET", "/catalog/gpus");
  const Json catalog = body_of(reply);
  if (const std::int64_t skew = std::abs(reply.date.value_or(unix_now()) - unix_now()); skew > kMostSkewSeconds) {
    throw Error(std::format(
        "this machine's clock differs from RunPod's by {}, so a pod's deadline would be wrong. Set the clock",
        format_duration(static_cast<double>(skew))));
  }
  std::map<std::string, double> prices;
  for (const Json& gpu : catalog.at("gpus")) {
    const auto price = member<double>(gpu, ("/price/" + cloud).c_str());
    if (price > 0 && gpu.value(cloud, false)) prices[gpu.at("id")] = price;
  }
  return prices;
}

std::vector<Pod> RunPod::own_pods() const {
  std::vector<Pod> pods;
  for (std::string path = "/pods"; !path.empty();) {
    const Json page = body_of(call_with_retries("GET", path));
    for (const Json& each : page.at("pods")) {
      if (Pod pod = pod_of(each); pod.name.starts_with(kPodPrefix) && pod.deadline && pod.status != "TERMINATED")
        pods.push_back(std::move(pod));
    }
    const auto cursor = member<std::string>(page, "/pagination/nextCursor");
    path = cursor.empty() ? "" : "/pods?cursor=" + escape(cursor);
  }
  return pods;
}

std::optional<Pod> RunPod::find(const std::string& id) const {
  const net::Reply reply = call_with_retries("GET", "/pods/" + escape(id));
  if (reply.status != 404) {
    Pod pod = pod_of(body_of(reply));
    return pod.status != "TERMINATED" ? std::optional(std::move(pod)) : std::nullopt;
  }
  // A proxy may also return 404, so the pod list must confirm it.
  const auto pods = own_pods();
  const auto listed = std::ranges::find(pods, id, &Pod::id);
  return listed != pods.end() ? std::optional(*listed) : std::nullopt;
}

std::optional<std::string> RunPod::data_center_of(const std::string& volume) const {
  const net::Reply reply = call_with_retries("GET", "/network-volumes/" + escape(volume));
  if (reply.status == 404) return std::nullopt;
  return member<std::string>(body_of(reply), "/dataCenter");
}

Creation RunPod::create(const Json& request) const {
  using enum Creation::Kind;
  const net::Reply reply = call("POST", "/pods", request.dump());
  if (reply.is_success()) return {.kind = made, .pod = pod_of(body_of(reply))};
  if (reply.status == 429 || !reply.was_sent) {
    wait_after(reply, 3);
    return {.kind = later, .why = explain(reply)};
  }
  if (reply.status == 400 || reply.status == 403) return {.kind = no_capacity, .why = explain(reply)};
  return {.kind = reply.status / 100 == 4 && reply.status != 408 ? refused : unclear, .why = explain(reply)};
}

void RunPod::remove(const std::string& id) const {
  const net::Reply reply = call_with_retries("DELETE", "/pods/" + escape(id));
  if (!reply.is_success() && reply.status != 404) throw Error(explain(reply));
}

std::optional<std::string> RunPod::act(const std::string& id, const std::string& action) const {
  const net::Reply reply =
      call_with_retries("POST", "/pods/" + escape(id) + "/action", Json{{"action", action}}.dump());
  if (is_transient(reply)) throw Error(explain(reply));
  return reply.is_success() ? std::nullopt : std::optional(explain(reply));
}

std::optional<std::string> RunPod::start_without_gpu(const std::string& id) const {
  const std::string query =
      std::format("mutation {{ podResume(input: {{podId: {}, gpuCount: 0}}) {{ id }} }}", Json(id).dump());
  const net::Reply reply = call_with_retries("POST", kGraphQl, Json{{"query", query}}.dump());
  if (is_transient(reply)) throw Error(explain(reply));
  // GraphQL reports errors with status 200.
  return reply.is_success() && !body_of(reply).contains("errors") ? std::nullopt : std::optional(explain(reply));
}

}  // namespace stallwatch::targets
