// The main loop of the recorder's process. It records and guards the job, even after the launcher has died.
#pragma once

#include "record/recording.hpp"

namespace stallwatch {

RunEnding ending_of(const JobEnd& end);

// Runs until the job ends, and returns the recorder's exit status.
int record_job(const IpcSocket& launcher, Journal& journal, Recorder& recorder, const RecordingPlan& plan);

}  // namespace stallwatch
