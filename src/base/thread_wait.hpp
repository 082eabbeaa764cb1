// What a thread waits for, as the kernel shows it.
#pragma once

#include <cstdint>
#include <vector>

namespace stallwatch {

struct ThreadWait {
  // A wait on several descriptors takes whichever of their kinds comes last in this list.
  enum class Kind : std::uint8_t {
    running,
    sleep,
    storage,
    stopped,  // It was stopped by a signal or a debugger.
    device,
    thread,    // It waits for a lock or a condition, or for a pipe or socket within its own process.
    process,   // It waits for another of the job's processes.
    outside,   // It waits for something outside the job: a server, a terminal, a file lock or a signal.
    requests,  // It waits on a listening socket.
    unknown,
  };

  Kind kind = Kind::unknown;
  bool is_timed = false;
  std::vector<int> peers;  // The processes that could end a wait of kind `process`.
};

}  // namespace stallwatch
