// Collects everything that the recorder learns, folds it into totals and detail, and writes both to disk. A failed
// write during the run becomes a note.
#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "record/job_environment.hpp"
#include "runs/secrets.hpp"
#include "store/detail_store.hpp"
#include "store/summary_writer.hpp"
#include "timeline/device/device_summarizer.hpp"
#include "timeline/summarizer.hpp"

namespace stallwatch {

class Journal {
 public:
  explicit Journal(const std::filesystem::path& summary);

  void begin(const RunStart& start) {
    started_at_unix_ns_ = start.started_at_unix_ns;
    summary_.mark_live();
    summary_.write(start);
  }

  // Also updates `thread` with the stage that the events leave it in.
  void add(ThreadLabel& thread, std::span<const Event> events);
  void add(int pid, MetricPoint point);
  void add(StackSample sample);
  // Add a model before its nodes. Both are stored once, however many processes load the model.
  void add(ModelFacts model);
  void add(NodeFacts nodes);
  // Adds rows to the open interval. Each list must be sorted.
  void add_rows(const Totals& rows) { stallwatch::add_rows(rows_, rows); }
  // Call this once every thread's events up to the same moment have been added.
  void settle();
  // Stores a note, with its secrets masked. Repeats are dropped, except for the job's own messages.
  void note(Nanos time, NoteKind kind, std::string_view text);

  // `measured` holds the figures that do not come from events.
  void close_interval(Nanos end, JobTotals measured, bool is_last = false);
  void flush_detail();
  void finish(RunEnding ending);
  // Returns a stop request once, as asked_to_stop does. It checks the disk at most once per interval.
  std::optional<std::string> take_stop_request();

  [[nodiscard]] Nanos started_at_unix_ns() const { return started_at_unix_ns_; }
  [[nodiscard]] Nanos written_until() const { return now_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] SummaryWriter& summary() { return summary_; }

  std::map<std::int64_t, std::int64_t> free_vram;  // The driver's last reading, by rank.
  std::function<void(const Totals&)> on_interval;
  Secrets secrets{current_environment()};
  Names names;
  Summarizer summarizer{names};
  DeviceSummarizer devices{names, [this](const Slice& slice) { keep(slice); }};

 private:
  struct SaidSetting {
    std::string text;
    int changes = 0;
  };

  bool is_news(NoteKind kind, std::string_view text);
  void write_summary(const auto&... what);
  void keep(const Slice& slice);
  void keep_window(ProfileFacts facts, Trace& trace);
  void gather_bulky_rows(Totals& interval, bool is_last);
  void note_failure(const std::exception& error);

  std::filesystem::path path_;
  SummaryWriter summary_;
  DetailWriter detail_;
  std::vector<Note> notes_;
  std::vector<MetricPoint> points_;
  Inference inference_;
  // Maps each stored model to the providers that it used.
  std::map<std::string, std::vector<std::string>> stored_models_;
  std::set<std::tuple<std::string, std::string, std::string, std::string, std::int64_t>> stored_nodes_;
  Totals rows_;
  Totals held_;
  std::set<std::pair<NoteKind, std::string>> said_;
  std::map<std::string, SaidSetting> settings_;
  Nanos now_ = 0;
  Nanos asked_at_ = 0;
  std::optional<ProfileFacts> kept_window_;
  bool kept_window_has_steps_ = false;
  Nanos started_at_unix_ns_ = 0;
};

}  // namespace stallwatch
