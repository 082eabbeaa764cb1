// The system calls that change files. A seccomp filter stops a process at each, and its tracer then journals it.
//
// A preloaded library would miss Rust's and Go's direct system calls, and static programs.
#pragma once

#include "undo/journal.hpp"

namespace stallwatch::undo {

// Installs the filter in this process and all its descendants. It needs no privilege. Throws Error.
void stop_at_file_changes();

// Journals the call at which the traced thread is stopped. Throws Error if the call must not go ahead.
void journal_call(int thread, Journal& journal);

// Returns the name of the program that a thread runs.
std::string program_of(int thread);

}  // namespace stallwatch::undo
