#include "system/traffic.hpp"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "base/descriptor.hpp"
#include "system/files.hpp"

namespace stallwatch {
namespace {

// The start of the kernel's tcp_info is fixed, and old headers end before its counters.
struct TcpCounters {
  std::array<char, 120> before;
  std::int64_t sent;
  std::int64_t received;
};

void add_sockets(int pid, std::set<std::int64_t>& inodes) {
  std::error_code is_gone;
  const std::filesystem::path folder = "/proc/" + std::to_string(pid) + "/fd";
  for (std::filesystem::directory_iterator entry(folder, is_gone), end; entry != end; entry.increment(is_gone)) {
    // By its name, since a look at the file itself would hang with its file system.
    const std::string target = std::filesystem::read_symlink(*entry, is_gone);
    if (target.starts_with("socket:[")) inodes.insert(std::strtoll(&target[target.find('[') + 1], nullptr, 10));
  }
}

std::int64_t bytes_of(const nlmsghdr* message) {
  auto left = static_cast<int>(message->nlmsg_len - NLMSG_LENGTH(sizeof(inet_diag_msg)));
  const auto* part = reinterpret_cast<const rtattr*>(static_cast<const inet_diag_msg*>(NLMSG_DATA(message)) + 1);
  for (; RTA_OK(part, left); part = RTA_NEXT(part, left)) {
    if (part->rta_type != INET_DIAG_INFO || RTA_PAYLOAD(part) < sizeof(TcpCounters)) continue;
    TcpCounters counters{};
    std::memcpy(&counters, RTA_DATA(part), sizeof counters);
    return counters.sent + counters.received;
  }
  return 0;
}

void read_tcp(std::uint8_t family, const std::set<std::int64_t>& inodes, std::map<std::int64_t, std::int64_t>& bytes) {
  constexpr std::uint32_t kEstablished = 1 << 1;
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{.header = {.nlmsg_len = sizeof request,
                       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                       .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            .body = {.sdiag_family = family,
                     .sdiag_protocol = IPPROTO_TCP,
                     .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                     .idiag_states = kEstablished}};
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return;
  std::vector<char> buffer(32 << 10);
  for (ssize_t left = 0; (left = recv(kernel.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
      const std::int64_t inode = static_cast<const inet_diag_msg*>(NLMSG_DATA(message))->idiag_inode;
      if (inodes.contains(inode)) bytes[inode] = bytes_of(message);
    }
  }
}

std::int64_t growth(std::map<std::int64_t, std::int64_t> before, const std::map<std::int64_t, std::int64_t>& now) {
  std::int64_t sum = 0;
  for (const auto& [key, bytes] : now) sum += std::max<std::int64_t>(bytes - before[key], 0);
  return sum;
}

}  // namespace

std::int64_t TrafficMeter::count(const std::vector<int>& pids) {
  Counters processes = std::exchange(by_process_, {});
  Counters sockets = std::exchange(by_socket_, {});
  std::set<std::int64_t> inodes;
  for (const int pid : pids) {
    const std::string counters = read_file("/proc/" + std::to_string(pid) + "/io").value_or("");
    by_process_[pid] = keyed_number(counters, "read_bytes").value_or(0) + keyed_number(counters, "wchar").value_or(0);
    add_sockets(pid, inodes);
  }
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    if (!inodes.empty()) read_tcp(family, inodes, by_socket_);
  }
  return growth(std::move(processes), by_process_) + growth(std::move(sockets), by_socket_);
}

}  // namespace stallwatch
