// What a thread waits for, as the kernel shows it.
#pragma once

#include <cstdint>
#include <vector>

namespace stallwatch {

struct ThreadWait {
  // A wait on several descriptors has the last of these kinds that any of them has.
  enum class Kind : std::uint8_t {
    running,
    sleep,
    storage,
    stopped,  // by a signal or a debugger
    device,
    thread,    // a lock or a condition, or a pipe or socket whose other end its own process holds
    process,   // another of the job's processes
    outside,   // anything that is no part of the job: a server, a terminal, a file lock, a signal
    requests,  // a listening socket
    unknown,
  };

  Kind kind = Kind::unknown;
  bool is_timed = false;
  std::vector<int> peers;  // the processes that could end a wait of the kind `process`
};

}  // namespace stallwatch
