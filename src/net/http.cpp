#include "net/http.hpp"

#define CPPHTTPLIB_MBEDTLS_SUPPORT
// "Expect: 100-continue" is disabled because it hangs on servers that never answer it.
#define CPPHTTPLIB_EXPECT_100_THRESHOLD 0
#include <httplib.h>

#include <format>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::net {
namespace {

std::optional<std::int64_t> parse_date(const std::string& text) {
  std::tm time{};
  if (strptime(text.c_str(), "%a, %d %b %Y %T GMT", &time) == nullptr) return std::nullopt;
  return timegm(&time);
}

}  // namespace

bool is_url(std::string_view text) { return text.starts_with("https://") || text.starts_with("http://"); }

std::string json_object(const std::map<std::string, std::string>& members) {
  return nlohmann::json(members).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Reply send(const Request& request) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::size_t path = std::min(request.url.find('/', request.url.find("//") + 2), request.url.size());
  httplib::Client client(request.url.substr(0, path));
  if (!client.is_valid()) return {.failure = "invalid URL", .was_sent = false};
  if (const char* certificates = std::getenv("SSL_CERT_FILE")) client.set_ca_cert_path(certificates);
  // Without a verifier, the library accepts any certificate from a host that is given as an IP address.
  client.set_server_certificate_verifier([](const httplib::tls::VerifyContext& check) { return check.preverify_ok; });
  client.set_connection_timeout(request.timeout_s);
  client.set_read_timeout(request.timeout_s);
  client.set_write_timeout(request.timeout_s);
  httplib::Request message;
  message.method = request.method;
  message.path = path < request.url.size() ? request.url.substr(path) : "/";
  message.body = request.json;
  message.set_header("User-Agent", "stallwatch/" STALLWATCH_VERSION);
  if (!request.bearer.empty()) message.set_header("Authorization", "Bearer " + request.bearer);
  if (!request.json.empty()) message.set_header("Content-Type", "application/json");
  const httplib::Result result = client.send(message);
  if (!result) {
    using enum httplib::Error;
    constexpr std::array kBeforeSending{Connection,      ConnectionTimeout,     SSLConnection,
                                        SSLLoadingCerts, SSLServerVerification, SSLServerHostnameVerification};
    return {.failure = httplib::to_string(result.error()),
            .was_sent = !std::ranges::contains(kBeforeSending, result.error())};
  }
  return {.status = result->status,
          .body = result->body,
          .retry_after_s = parse_integer(result->get_header_value("Retry-After")),
          .date = parse_date(result->get_header_value("Date"))};
}

void serve(const std::string& host, int port, const Page& page, const std::function<void(int port)>& ready) {
  httplib::Server server;
  // The library's default socket options would let a second server share the port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_payload_max_length(1024);
  std::mutex one_at_a_time;
  server.Get(page.path, [&](const httplib::Request&, httplib::Response& response) {
    const std::scoped_lock lock(one_at_a_time);
    response.set_content(page.make(), page.type);
  });
  server.Get("/", [&](const httplib::Request&, httplib::Response& response) { response.set_redirect(page.path); });
  const int bound = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (bound < 0)
    throw Error(
        std::format("cannot listen on port {} of {}: the port is in use, or the address is not local", port, host));
  ready(bound);
  server.listen_after_bind();
}

}  // namespace stallwatch::net
