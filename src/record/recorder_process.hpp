// The life of the recorder's process: it records and guards the job, with the launcher or after it.
#pragma once

#include "record/recording.hpp"

namespace stallwatch {

RunEnding ending_of(const JobEnd& end);

// Returns the exit status.
int record_job(const Line& launcher, Journal& journal, Recorder& recorder, const RecordingPlan& plan);

}  // namespace stallwatch
