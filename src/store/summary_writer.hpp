// Appends to a host's summary file, and writes its roll-ups. Every write throws Error if it fails.
#pragma once

#include <array>
#include <filesystem>
#include <vector>

#include "store/block.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

class SummaryWriter {
 public:
  static constexpr int kRollUp = 32;  // This many intervals of one level make one of the next.

  explicit SummaryWriter(const std::filesystem::path& path) : file_(path) {}

  void mark_live() { file_.mark_live(); }
  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  void write(const RunStart& start);
  void write(const Totals& interval);
  void write(const std::vector<Note>& notes);
  void write(const std::vector<MetricPoint>& points);
  void write(const Inference& inference);
  void write(const RunEnding& ending, const std::vector<LastEvent>& last_events);

 private:
  struct Level {
    Totals sum;
    int parts = 0;
  };

  void write_interval(const Totals& interval, std::size_t level);

  BlockWriter file_;
  std::array<Level, 3> levels_;
};

}  // namespace stallwatch
