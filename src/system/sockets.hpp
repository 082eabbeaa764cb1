// Lists the TCP and Unix sockets of this network namespace, keyed by inode.
#pragma once

#include <cstdint>
#include <map>

namespace stallwatch {

struct SocketInfo {
  bool listens = false;
  // This is the peer's inode, or its listener's until it is accepted. It is 0 for a peer on another machine.
  std::int64_t peer = 0;
  std::int64_t bytes = 0;  // This counts bytes sent and received, for TCP only.
};

// Both functions return an empty map if the kernel does not support socket diagnostics.
std::map<std::int64_t, SocketInfo> read_tcp_sockets();
std::map<std::int64_t, SocketInfo> read_unix_sockets();

}  // namespace stallwatch
