// Writes one rank's traces as a host's files of a run, through the code that a live recording uses.
#pragma once

#include "import/torch_trace.hpp"
#include "store/detail_store.hpp"
#include "store/summary_writer.hpp"
#include "timeline/summarizer.hpp"

namespace stallwatch {

// Each function throws Error.
class TraceRun {
 public:
  TraceRun(const std::filesystem::path& summary, RunStart start, Names& names)
      : path_(summary), start_(std::move(start)), names_(names), summary_(summary), detail_(summary, names) {}

  // Appends the trace directly after the previous one, as the profiler's next cycle. `gaps` says what it is missing.
  void add(TorchTrace& torch, const std::vector<std::string>& gaps);
  void finish();

 private:
  void flush_if_full();

  std::filesystem::path path_;
  RunStart start_;
  Names& names_;
  SummaryWriter summary_;
  DetailWriter detail_;
  Summarizer summarizer_{names_};
  RunEnding ending_;
};

}  // namespace stallwatch
