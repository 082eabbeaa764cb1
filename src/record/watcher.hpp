// Records a process that is already running, and its children, from outside. It never signals or stops them.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "events/event.hpp"

namespace stallwatch {

struct Watch {
  int pid = 0;
  std::string name;  // empty: made from its command and the time
  std::optional<double> usd_per_hour;
  std::optional<Nanos> duration;
  std::function<void(const std::filesystem::path& folder)> began;
};

// Until the process ends, the time is up, or we get SIGINT, SIGTERM or SIGHUP. Returns the run's folder. Throws Error.
std::filesystem::path watch_process(const Watch& watch);

}  // namespace stallwatch
