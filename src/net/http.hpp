// A minimal HTTP client and server. Only http.cpp includes the HTTP library, because it is slow to compile.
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
  int status = 0;  // This is 0 if no response arrived.
  std::string body;
  std::string failure;   // Says why no response arrived.
  bool was_sent = true;  // This is false only if the request certainly did not reach the server.
  std::optional<std::int64_t> retry_after_s;
  std::optional<std::int64_t> date;  // The server's clock, in Unix seconds.

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
  // Describes the outcome without the URL, which may be a secret.
  [[nodiscard]] std::string describe() const { return status != 0 ? "HTTP " + std::to_string(status) : failure; }
};

bool is_url(std::string_view text);
std::string json_object(const std::map<std::string, std::string>& members);

// Sends one request, and reports a failure in the Reply. Trusts the system's certificates, or those in SSL_CERT_FILE.
Reply send(const Request& request);

struct Page {
  std::string path;
  std::string type;
  std::function<std::string()> make;
};

// Serves `page` forever, one request at a time. Port 0 picks a free port, which is passed to `ready`. Throws Error.
void serve(const std::string& host, int port, const Page& page, const std::function<void(int port)>& ready);

}  // namespace stallwatch::net
