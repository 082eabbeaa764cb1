// Exports ranges as JSON lines, with one line for the host side and one for the device side.
#pragma once

#include <filesystem>
#include <map>
#include <ostream>
#include <vector>

#include "store/detail_store.hpp"

namespace stallwatch {

class MarkerExport {
 public:
  // Exports one host of a run.
  MarkerExport(const std::filesystem::path& summary, std::ostream& out);
  MarkerExport(const MarkerExport&) = delete;
  MarkerExport& operator=(const MarkerExport&) = delete;

  // Writes the ranges stored since the last call.
  void write_new();
  // Returns how many sides the summary counts but the detail lacks, because of the disk budget or damage.
  [[nodiscard]] std::int64_t count_left_out() const;

 private:
  void add(const ThreadEvents& stretch);
  void write(const Slice& range);

  std::filesystem::path summary_;
  std::ostream& out_;
  Names names_;
  DetailReader reader_{summary_, names_};
  Nanos started_at_unix_ns_ = 0;
  std::map<ThreadId, std::vector<Event>> open_;
  std::map<NameId, std::string> quoted_;
  std::int64_t written_ = 0;
};

}  // namespace stallwatch
