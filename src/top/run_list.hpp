// The runs that the dashboard lists. Only what is new in the folder is read.
#pragma once

#include <map>

#include "runs/folder.hpp"

namespace stallwatch::top {

class RunList {
 public:
  // With none wanted, all that are in `home`. Throws bad_input.
  RunList(std::filesystem::path home, const std::vector<std::string>& wanted);

  // Returns whether anything has changed.
  bool refresh();
  // For one that the user starts while only some are listed.
  void include(const std::string& name);

  // The latest first.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] const RunLocation& at(const std::string& name) const { return runs_.at(name).location; }
  [[nodiscard]] std::int64_t date(const std::string& name) const { return runs_.at(name).date; }
  // Empty unless the list is stale.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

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
  int looks_left_ = 0;  // a run's folder comes before its first bytes
  int ticks_ = 0;
  std::string trouble_;
};

}  // namespace stallwatch::top
