// Ranges as JSON lines, one for each side.
#pragma once

#include <filesystem>
#include <map>
#include <ostream>
#include <vector>

#include "store/detail_store.hpp"

namespace stallwatch {

class MarkerExport {
 public:
  // For one host of a run.
  MarkerExport(const std::filesystem::path& summary, std::ostream& out);
  MarkerExport(const MarkerExport&) = delete;
  MarkerExport& operator=(const MarkerExport&) = delete;

  // Those that have been stored since the last call.
  void write_new();
  // The sides that the run counts and that were not written, as the disk budget or damage has taken them.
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
