// Records parts of a running process at its own request, for stallwatch.record(). The process maps one arena for its
// whole life, so this class owns the arena and starts a recorder for each part.
#pragma once

#include <optional>

#include "record/arena_owner.hpp"
#include "record/recording.hpp"

namespace stallwatch {

class AttachedRecording {
 public:
  // The constructor and begin throw Error.
  explicit AttachedRecording(int pid) : pid_(pid) {}

  [[nodiscard]] std::string arena_address() const;
  // Starts a run and returns its folder. An empty name is replaced by a default.
  std::filesystem::path begin(const std::string& name, std::optional<double> usd_per_hour);
  // Ends the current run, if there is one. Pass -1 if the exit code is unknown.
  void end(int exit_code);

 private:
  int pid_;
  ArenaOwner arena_;
  Nanos origin_ = 0;
  std::optional<Recording> recording_;
};

}  // namespace stallwatch
