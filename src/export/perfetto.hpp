// Exports a run as a trace for ui.perfetto.dev.
#pragma once

#include <filesystem>
#include <ostream>

#include "timeline/run.hpp"

namespace stallwatch {

// `run` must be what read_run returned for `summary`.
void export_perfetto(const Run& run, const std::filesystem::path& summary, std::ostream& out);

}  // namespace stallwatch
