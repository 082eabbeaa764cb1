#include "system/traffic.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "system/files.hpp"
#include "system/proc.hpp"
#include "system/sockets.hpp"

namespace stallwatch {
namespace {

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
    for (const std::string& target : Proc().descriptors(pid) | std::views::values) {
      if (const auto inode = inode_in(target, "socket")) inodes.insert(*inode);
    }
  }
  if (!inodes.empty()) {
    for (const auto& [inode, socket] : read_tcp_sockets()) {
      if (inodes.contains(inode)) by_socket_[inode] = socket.bytes;
    }
  }
  return growth(std::move(processes), by_process_) + growth(std::move(sockets), by_socket_);
}

}  // namespace stallwatch
