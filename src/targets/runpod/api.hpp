// A client for RunPod's REST API v2, and for the one GraphQL call that REST lacks.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "net/http.hpp"

namespace stallwatch::targets {

inline constexpr std::string_view kPodPrefix = "stallwatch-";

struct Pod {
  std::string id;
  std::string name;
  std::string status;
  std::string gpu;
  double usd_per_hour = 0;
  std::optional<std::int64_t> deadline;  // Only pods that stallwatch created have a deadline.
  std::string host;                      // This is empty until sshd has a public port.
  std::int64_t port = 0;
  std::string user;
};

struct Creation {
  enum class Kind : std::uint8_t { made, no_capacity, later, unclear, refused };

  Kind kind{};
  Pod pod;
  std::string why;
};

// Failures throw Error, after a few retries where retrying is safe.
class RunPod {
 public:
  // Returns the API's base URL, which STALLWATCH_RUNPOD_URL overrides.
  static std::string address();
  static bool has_key();
  // Returns a hash that tells API keys apart and is too short to reveal one.
  static std::int64_t key_mark();

  RunPod(std::string address, std::int64_t timeout_s, int tries = 5);

  // Returns the hourly price of one GPU of each type. Also checks the local clock, since deadlines are set by it.
  [[nodiscard]] std::map<std::string, double> prices(const std::string& cloud) const;
  [[nodiscard]] std::vector<Pod> own_pods() const;
  // Returns nothing once the pod is gone.
  [[nodiscard]] std::optional<Pod> find(const std::string& id) const;

  // Returns nothing if the account has no such network volume.
  [[nodiscard]] std::optional<std::string> data_center_of(const std::string& volume) const;

  // Sends one create request and never retries it, so that no pod is created twice.
  [[nodiscard]] Creation create(const nlohmann::json& request) const;
  // Success does not prove that the pod is gone. Confirm that with `find`.
  void remove(const std::string& id) const;
  // These two return RunPod's reason if it refuses, and throw only if the outcome is unknown.
  [[nodiscard]] std::optional<std::string> act(const std::string& id, const std::string& action) const;
  [[nodiscard]] std::optional<std::string> start_without_gpu(const std::string& id) const;

 private:
  [[nodiscard]] net::Reply call(const std::string& method, const std::string& path, const std::string& body = "") const;
  [[nodiscard]] net::Reply call_with_retries(const std::string& method, const std::string& path,
                                             const std::string& body = "") const;

  std::string address_;
  std::int64_t timeout_s_;
  int tries_;
};

}  // namespace stallwatch::targets
