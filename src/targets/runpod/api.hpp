// RunPod's REST API, version 2, and its GraphQL API for the one thing that REST cannot do.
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
  std::optional<std::int64_t> deadline;  // only pods of ours have one
  std::string host;                      // empty until sshd has a public port
  std::int64_t port = 0;
  std::string user;
};

struct Creation {
  enum class Kind : std::uint8_t { made, no_capacity, later, unclear, refused };

  Kind kind{};
  Pod pod;
  std::string why;
};

// What goes wrong throws Error, after a few tries where trying again does no harm.
class RunPod {
 public:
  // Of the real service, unless STALLWATCH_RUNPOD_URL gives another.
  static std::string address();
  static bool has_key();
  // Tells keys apart, and is too short to give one away.
  static std::int64_t key_mark();

  RunPod(std::string address, std::int64_t timeout_s, int tries = 5);

  // For one GPU and hour, by type. It also checks this machine's clock, by which deadlines are set.
  [[nodiscard]] std::map<std::string, double> prices(const std::string& cloud) const;
  [[nodiscard]] std::vector<Pod> own_pods() const;
  // Empty once it is gone.
  [[nodiscard]] std::optional<Pod> find(const std::string& id) const;

  // Empty if the account has no such network volume.
  [[nodiscard]] std::optional<std::string> data_center_of(const std::string& volume) const;

  // One request, which it never repeats.
  [[nodiscard]] Creation create(const nlohmann::json& request) const;
  // An answer proves nothing: ask `find`.
  void remove(const std::string& id) const;
  // These two return RunPod's reason if it refuses, and throw only if it gives no clear answer.
  [[nodiscard]] std::optional<std::string> act(const std::string& id, const std::string& action) const;
  [[nodiscard]] std::optional<std::string> start_without_gpu(const std::string& id) const;

 private:
  [[nodiscard]] net::Reply call(const std::string& method, const std::string& path, const std::string& body = "") const;
  [[nodiscard]] net::Reply insist(const std::string& method, const std::string& path,
                                  const std::string& body = "") const;

  std::string address_;
  std::int64_t timeout_s_;
  int tries_;
};

}  // namespace stallwatch::targets
