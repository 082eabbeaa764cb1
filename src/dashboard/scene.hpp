// All that a frame of the dashboard is drawn from.
#pragma once

#include <set>

#include "analysis/history.hpp"
#include "analysis/report.hpp"

namespace stallwatch::dashboard {

struct MetricCurves {
  const Curve* whole = nullptr;
  const Curve* close = nullptr;  // of the steps that are zoomed in on, once they have been read again

  [[nodiscard]] const Curve* best() const { return close != nullptr ? close : whole; }
};

struct RunView {
  std::string name;
  std::string trouble;           // why it cannot be read
  std::optional<Report> report;  // empty until it has been
  std::optional<Report> recent;  // of the last seconds of a live run that is shown
  std::vector<MemoryTotals> memory;
  History history;
  std::map<std::string, MetricCurves> curves;  // by the report's names
  std::int64_t points_to_come = 0;
  bool is_asked_to_stop = false;

  [[nodiscard]] const Report& latest() const { return recent ? *recent : *report; }
  [[nodiscard]] bool is_running() const { return report && report->run.state == "running"; }
};

enum class Tab : std::uint8_t { training, pipeline, system, metrics };

inline constexpr std::size_t kMostOverlaid = 5;

// What the user has chosen.
struct Controls {
  std::string selected;
  std::string followed;  // it stays in view while the selection moves
  std::set<std::string> overlaid;
  std::size_t first_row = 0;
  std::optional<Tab> tab;  // empty: whichever suits the run
  int scroll = 0;
  std::string metric;
  std::string filter;
  bool is_typing = false;
  std::optional<StepRange> zoom;
  bool is_log = false;
  double smoothing = 0;
  bool shows_help = false;
  std::string question;  // that waits for a yes
  std::string notice;

  [[nodiscard]] const std::string& shown() const { return followed.empty() ? selected : followed; }
};

struct Size {
  int columns = 80;
  int rows = 24;
};

struct Scene {
  std::vector<std::string> names;              // the latest first
  std::map<std::string, const RunView*> runs;  // those in sight
  std::string stale;                           // why the list cannot be read
  Controls controls;
  Size size;

  [[nodiscard]] const RunView* find(const std::string& name) const;
  // Null unless it has a report.
  [[nodiscard]] const RunView* shown() const;
  // The shown run, and those laid over it.
  [[nodiscard]] std::vector<const RunView*> charted() const;
  [[nodiscard]] std::size_t list_rows() const;
  [[nodiscard]] Tab tab() const;
  // Those that pass the filter, the usual four first.
  [[nodiscard]] std::vector<std::string> metrics() const;
  // The one in the main chart; empty if there is none.
  [[nodiscard]] std::string charted_metric() const;
  // All of that metric's.
  [[nodiscard]] std::optional<StepRange> charted_steps() const;
};

}  // namespace stallwatch::dashboard
