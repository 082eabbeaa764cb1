// Holds everything that a frame of the dashboard is drawn from: the runs, the user's choices and the terminal's size.
#pragma once

#include <set>

#include "analysis/history.hpp"
#include "analysis/report.hpp"

namespace stallwatch::dashboard {

struct MetricCurves {
  const Curve* whole = nullptr;
  // This has the zoomed steps in more detail, once they have been read again.
  const Curve* zoomed = nullptr;

  [[nodiscard]] const Curve* best() const { return zoomed != nullptr ? zoomed : whole; }
};

struct RunView {
  std::string name;
  std::string error;             // This says why the run cannot be read.
  std::optional<Report> report;  // This is empty until the run has been read.
  std::optional<Report> recent;  // This covers the last seconds of the shown run, if it is live.
  std::vector<MemoryTotals> memory;
  History history;
  std::map<std::string, MetricCurves> curves;  // The keys are the report's metric names.
  std::int64_t unread_points = 0;
  bool is_asked_to_stop = false;

  [[nodiscard]] const Report& latest() const { return recent ? *recent : *report; }
  [[nodiscard]] bool is_running() const { return report && report->run.state == "running"; }
};

enum class Tab : std::uint8_t { training, pipeline, system, metrics, profile };
inline constexpr int kTabs = 5;

inline constexpr std::size_t kMostOverlaid = 5;

// Holds what the user has chosen.
struct Controls {
  std::string selected;
  std::string followed;  // This run stays in view while the selection moves.
  std::set<std::string> overlaid;
  std::size_t first_row = 0;
  std::optional<Tab> tab;  // If this is empty, the tab that suits the run is shown.
  int scroll = 0;
  std::string metric;
  std::string filter;
  bool is_typing = false;
  std::optional<StepRange> zoom;
  bool is_log = false;
  double smoothing = 0;
  bool shows_help = false;
  std::string question;  // This is waiting for the user to confirm.
  std::string notice;

  [[nodiscard]] const std::string& shown() const { return followed.empty() ? selected : followed; }
};

struct Size {
  int columns = 80;
  int rows = 24;
};

struct State {
  std::vector<std::string> names;              // The latest run comes first.
  std::map<std::string, const RunView*> runs;  // Only the visible runs are here.
  std::string stale;                           // This says why the list cannot be refreshed.
  Controls controls;
  Size size;

  [[nodiscard]] const RunView* find(const std::string& name) const;
  // Returns null until the shown run has a report.
  [[nodiscard]] const RunView* shown() const;
  // Returns the shown run, then the overlaid ones.
  [[nodiscard]] std::vector<const RunView*> charted() const;
  [[nodiscard]] std::size_t list_rows() const;
  [[nodiscard]] Tab tab() const;
  // Returns the metrics that match the filter, starting with loss, eval_loss, lr and grad_norm.
  [[nodiscard]] std::vector<std::string> metrics() const;
  // Returns the metric in the main chart, or an empty string.
  [[nodiscard]] std::string charted_metric() const;
  // Returns the whole range of that metric's steps, whatever the zoom.
  [[nodiscard]] std::optional<StepRange> charted_steps() const;
};

}  // namespace stallwatch::dashboard
