// How a run ended, what its stages did last, and what its record lacks, in words.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// Returns words such as "finished" or "killed by SIGKILL".
std::string name_outcome(const RunSummary& run);
// Returns words such as "finished after 3.2 s".
std::string describe_outcome(const RunSummary& run);
// Returns what follows "The job", such as "was killed by SIGKILL".
std::string describe_death(const RunSummary& run);

std::string describe_event(const LastEvent& event, const std::vector<ChannelReport>& channels);

// Returns what could not be recorded, each as a phrase.
std::vector<std::string> describe_unseen(const Measurements& measured);

}  // namespace stallwatch
