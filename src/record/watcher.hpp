// Records an already running process and its children from outside. It never signals or stops them.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "events/event.hpp"

namespace stallwatch {

struct Watch {
  int pid = 0;
  std::string name;  // If this is empty, it is made from the command and the time.
  std::optional<double> usd_per_hour;
  std::optional<Nanos> duration;
  std::function<void(const std::filesystem::path& folder)> began;
};

// Records until the process ends, the time is up, or SIGINT, SIGTERM or SIGHUP arrives. Returns the run's folder.
// Throws Error.
std::filesystem::path watch_process(const Watch& watch);

}  // namespace stallwatch
