// Records stretches of a process that is already running, at its own request, as stallwatch.record() does.
//
// The process maps one arena for its whole life, so this holds that arena and starts a recorder for each stretch.
#pragma once

#include <optional>

#include "record/arena_owner.hpp"
#include "record/recording.hpp"

namespace stallwatch {

class Guest {
 public:
  // Throws Error, as begin does.
  explicit Guest(int pid) : pid_(pid) {}

  [[nodiscard]] std::string arena_address() const;
  // Returns the run's folder. An empty name is made from the time.
  std::filesystem::path begin(const std::string& name, std::optional<double> usd_per_hour);
  // -1 for a status that is not known.
  void end(int exit_code);

 private:
  int pid_;
  ArenaOwner arena_;
  Nanos origin_ = 0;
  std::optional<Recording> recording_;
};

}  // namespace stallwatch
