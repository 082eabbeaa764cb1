// Runs a process tree whose changes to files are all undone when it ends.
//
// A helper process traces the tree and keeps the journal. If its parent dies, it ends the tree and undoes it at once.
// If the helper itself dies, the kernel kills the tree, and the journal stays on disk for whoever comes next.
#pragma once

#include <functional>
#include <optional>

#include "base/descriptor.hpp"
#include "undo/rollback.hpp"

namespace stallwatch::undo {

struct Ending {
  std::optional<int> status;  // This is set if the first process ended by itself, and is as a shell would give it.
  std::string refusal;        // This says which write or which child made the helper end the tree.
  Rollback rollback;
};

class ProtectedProcess {
 public:
  // Forks a process that runs `body` in a session of its own. `folder` must exist, and takes the journal. The helper
  // keeps `lock` open, and removes the folder if this process dies. `errors` becomes the stderr of `body`.
  ProtectedProcess(std::filesystem::path folder, const Descriptor& lock, const Descriptor& errors,
                   const std::function<int()>& body);
  ProtectedProcess(const ProtectedProcess&) = delete;
  ProtectedProcess& operator=(const ProtectedProcess&) = delete;
  ~ProtectedProcess();

  // This becomes readable once the tree has ended.
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // Kills what is left of the tree, and returns once its changes are undone. Call it once.
  Ending finish();

 private:
  std::filesystem::path folder_;
  Descriptor socket_;
  int helper_ = -1;
};

}  // namespace stallwatch::undo
