// A report as one page that needs nothing else.
#pragma once

#include "analysis/history.hpp"
#include "analysis/report.hpp"

namespace stallwatch {

// The files of python/stallwatch/page.
struct PageParts {
  std::string frame;
  std::string style;
  std::string script;
  std::string chart_library;  // gzipped, in base64
};

// `metrics` has the report's names, and steps.
std::string render_html(const PageParts& parts, const Report& report, const History& history, const Tracks& metrics);

}  // namespace stallwatch
