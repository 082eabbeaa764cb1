// Undoes the changes in a journal, the latest first. If it is killed, it can be run again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace stallwatch::undo {

// After a delay, someone else may have changed a file since the trial did. Such a file is never overwritten.
enum class Delay : std::uint8_t { none, unknown };

struct Rollback {
  std::int64_t undone = 0;
  std::vector<std::string> notices;  // Each tells the user of a file that is not as it was.
  bool is_complete = true;           // Otherwise the journal's folder still holds the user's data, and must stay.
};

// No process of the trial may still be running.
Rollback roll_back(const std::filesystem::path& folder, Delay delay);

}  // namespace stallwatch::undo
