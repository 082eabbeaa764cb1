// Lists the runs for the dashboard. A refresh reads only what is new in the folder.
#pragma once

#include <map>

#include "runs/folder.hpp"

namespace stallwatch::top {

class RunList {
 public:
  // If `wanted` is empty, it lists every run in `home`. Throws bad_input.
  RunList(std::filesystem::path home, const std::vector<std::string>& wanted);

  // Returns whether anything has changed.
  bool refresh();
  // Adds a run that the user started while only named runs are listed.
  void include(const std::string& name);

  // Returns the latest run first.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] const RunLocation& at(const std::string& name) const { return runs_.at(name).location; }
  [[nodiscard]] std::int64_t date(const std::string& name) const { return runs_.at(name).date; }
  // Returns why the list cannot be refreshed, or an empty string.
  [[nodiscard]] const std::string& error() const { return error_; }

 private:
  struct Entry {
    RunLocation location;
    std::int64_t date = 0;
  };

  bool read_folder();

  std::filesystem::path home_;
  bool lists_all_;
  std::map<std::string, Entry> runs_;
  std::filesystem::file_time_type changed_at_;
  int polls_left_ = 0;  // A run's folder appears before its first bytes, so it is polled again.
  int ticks_ = 0;
  std::string error_;
};

}  // namespace stallwatch::top
