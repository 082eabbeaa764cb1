// Determines what a job's threads are waiting for, and which of the job's processes could end each wait.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/thread_wait.hpp"
#include "system/proc.hpp"
#include "system/sockets.hpp"

namespace stallwatch {

// It caches each process's descriptor table, so create a new reader for each inspection of the job.
class WaitReader {
 public:
  WaitReader(const Proc& proc, const std::vector<int>& job);

  ThreadWait wait_of(int pid, int tid);

 private:
  ThreadWait on_descriptors(int pid, const std::vector<int>& descriptors, bool is_timed);
  ThreadWait on_descriptor(int pid, int descriptor);
  ThreadWait on_children(int pid, int child) const;
  ThreadWait on_other_end(int pid, const std::string& target, std::optional<bool> must_write) const;
  std::optional<SocketInfo> socket_at(std::int64_t inode);

  const Proc& proc_;
  std::map<int, std::map<int, std::string>> descriptors_;  // This is keyed by pid.
  // This maps a descriptor's target to the processes and descriptors that refer to it.
  std::multimap<std::string, std::pair<int, int>> holders_;
  std::optional<std::map<std::int64_t, SocketInfo>> sockets_;
};

}  // namespace stallwatch
