// Writes ONNX Runtime's profiles as a host's files of a run. Each profile is one model, appended in time.
#pragma once

#include "inference/profile.hpp"
#include "store/detail_store.hpp"
#include "store/summary_writer.hpp"
#include "timeline/summarizer.hpp"

namespace stallwatch {

// Each function throws Error.
class ProfileRun {
 public:
  ProfileRun(const std::filesystem::path& summary, RunStart start, Names& names);

  // `gaps` says what it is missing.
  void add(const std::string& model, inference::Profile profile, const std::vector<std::string>& gaps);
  void finish();

 private:
  Names& names_;
  SummaryWriter summary_;
  DetailWriter detail_;
  Summarizer summarizer_{names_};
  RunEnding ending_;
};

}  // namespace stallwatch
