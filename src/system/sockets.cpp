#include "system/sockets.hpp"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"

namespace stallwatch {
namespace {

constexpr std::uint32_t kOpenStates = (1U << TCP_ESTABLISHED) | (1U << TCP_LISTEN);

// This mirrors the fixed start of the kernel's tcp_info, because old headers lack its byte counters.
struct TcpCounters {
  std::array<char, 120> before;
  std::int64_t sent;
  std::int64_t received;
};

// Calls `use` with each socket's Answer and its attribute of `attribute_type`, which is zeroed if it is absent.
template <class Answer, class Attribute, class Request>
void list_sockets(const Request& body, int attribute_type, const auto& use) {
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    Request body;
  } request{.header = {.nlmsg_len = sizeof request,
                       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                       .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            .body = body};
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return;
  std::vector<char> buffer(32 << 10);
  for (ssize_t left = 0; (left = recv(kernel.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
      const auto* answer = static_cast<const Answer*>(NLMSG_DATA(message));
      Attribute attribute{};
      auto size = static_cast<int>(message->nlmsg_len - NLMSG_LENGTH(sizeof(Answer)));
      for (const auto* part = reinterpret_cast<const rtattr*>(answer + 1); RTA_OK(part, size);
           part = RTA_NEXT(part, size)) {
        if (part->rta_type == attribute_type && RTA_PAYLOAD(part) >= sizeof attribute)
          std::memcpy(&attribute, RTA_DATA(part), sizeof attribute);
      }
      use(*answer, attribute);
    }
  }
}

}  // namespace

std::map<std::int64_t, SocketInfo> read_tcp_sockets() {
  using Ports = std::pair<int, int>;  // These are the local and peer ports. A listener's peer port is 0.
  std::map<std::int64_t, SocketInfo> sockets;
  std::multimap<Ports, std::int64_t> local;
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{.sdiag_family = family,
                                   .sdiag_protocol = IPPROTO_TCP,
                                   .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                   .idiag_states = kOpenStates};
    list_sockets<inet_diag_msg, TcpCounters>(request, INET_DIAG_INFO, [&](const auto& each, const auto& counters) {
      if (each.idiag_inode == 0) return;
      const bool listens = each.idiag_state == TCP_LISTEN;
      sockets[each.idiag_inode] = {.listens = listens, .bytes = counters.sent + counters.received};
      if (listens || std::memcmp(each.id.idiag_src, each.id.idiag_dst, sizeof each.id.idiag_src) == 0)
        local.emplace(Ports(each.id.idiag_sport, each.id.idiag_dport), each.idiag_inode);
    });
  }
  for (const auto& [ports, inode] : local) {
    if (ports.second == 0) continue;
    auto peer = local.find({ports.second, ports.first});
    if (peer == local.end()) peer = local.find({ports.second, 0});
    if (peer != local.end()) sockets[inode].peer = peer->second;
  }
  return sockets;
}

std::map<std::int64_t, SocketInfo> read_unix_sockets() {
  std::map<std::int64_t, SocketInfo> sockets;
  const unix_diag_req request{.sdiag_family = AF_UNIX, .udiag_states = kOpenStates, .udiag_show = UDIAG_SHOW_PEER};
  list_sockets<unix_diag_msg, std::uint32_t>(request, UNIX_DIAG_PEER, [&](const auto& each, std::uint32_t peer) {
    sockets[each.udiag_ino] = {.listens = each.udiag_state == TCP_LISTEN, .peer = peer};
  });
  return sockets;
}

}  // namespace stallwatch
