// Renders a report as one self-contained HTML page, which loads nothing from the network.
#pragma once

#include "analysis/history.hpp"
#include "analysis/report.hpp"
#include "timeline/profile/step_trace.hpp"

namespace stallwatch {

// These are the contents of the files in python/stallwatch/page.
struct PageParts {
  std::string frame;
  std::string style;
  std::string script;
  std::string chart_library;  // This is gzipped and in base64.
};

// `metrics` holds a curve over steps for each of the report's metrics, under the same name.
std::string render_html(const PageParts& parts, const Report& report, const History& history, const Tracks& metrics,
                        std::optional<StepTrace> profile = {});

}  // namespace stallwatch
