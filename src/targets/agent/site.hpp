// A run's folder on the machine. job.sh and watchdog.sh know the same names.
#pragma once

#include <filesystem>

#include "base/descriptor.hpp"
#include "runs/joining.hpp"

namespace stallwatch::targets {

struct Site {
  static constexpr const char* kJoinId = "job";

  [[nodiscard]] bool has(const char* mark) const { return access((folder / mark).c_str(), F_OK) == 0; }
  [[nodiscard]] std::string read(const char* mark) const { return open_to_read(folder / mark).read_at(0, 4096); }
  [[nodiscard]] std::filesystem::path work() const { return folder / "work"; }
  [[nodiscard]] std::filesystem::path record() const { return joined_folder(folder / "runs", kJoinId); }

  std::filesystem::path folder;
};

}  // namespace stallwatch::targets
