// The TCP and Unix sockets of this network namespace, by their inodes.
#pragma once

#include <cstdint>
#include <map>

namespace stallwatch {

struct SocketInfo {
  bool listens = false;
  std::int64_t peer = 0;   // the inode of the other end, or of its listener until that accepts; 0 on another machine
  std::int64_t bytes = 0;  // sent and received; TCP only
};

// Both are empty where the kernel does not tell.
std::map<std::int64_t, SocketInfo> read_tcp_sockets();
std::map<std::int64_t, SocketInfo> read_unix_sockets();

}  // namespace stallwatch
