// Exports a run's stack samples as flame graphs for speedscope.app, one for each stage.
#pragma once

#include <filesystem>
#include <ostream>

#include "timeline/run.hpp"

namespace stallwatch {

// Throws Error if the run has no samples.
void export_speedscope(const Run& run, const std::filesystem::path& summary, std::ostream& out);

}  // namespace stallwatch
