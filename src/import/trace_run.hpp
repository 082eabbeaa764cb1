// Writes a trace as one host's files of a run, through the code that a live recording uses.
#pragma once

#include "import/torch_trace.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// `lacks` says what the trace is missing. Throws Error.
void write_trace_run(const std::filesystem::path& summary, RunStart start, TorchTrace& trace, Names& names,
                     const std::vector<std::string>& lacks);

}  // namespace stallwatch
