// HTTP, in one file, because its library is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace stallwatch::net {

struct Request {
  std::string method = "GET";
  std::string url;
  std::string bearer;
  std::string json;
  std::int64_t timeout_s = 30;
};

struct Reply {
  int status = 0;  // 0 if none came
  std::string body;
  std::string failure;   // why none came
  bool was_sent = true;  // false only if it surely did not arrive
  std::optional<std::int64_t> retry_after_s;
  std::optional<std::int64_t> date;  // by the server's clock, in Unix seconds

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
  // Never with the URL, which may be a secret.
  [[nodiscard]] std::string describe() const { return status != 0 ? "HTTP " + std::to_string(status) : failure; }
};

bool is_url(std::string_view text);
std::string json_object(const std::map<std::string, std::string>& members);

// It trusts the system's certificates, or those in SSL_CERT_FILE.
Reply send(const Request& request);

struct Page {
  std::string path;
  std::string type;
  std::function<std::string()> make;
};

// One request at a time, for ever. Port 0 takes a free one, which `ready` is told. Throws Error.
void serve(const std::string& host, int port, const Page& page, const std::function<void(int port)>& ready);

}  // namespace stallwatch::net
