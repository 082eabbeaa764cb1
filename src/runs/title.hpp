// What a run is called if its user does not say.
#pragma once

#include <string>
#include <vector>

namespace stallwatch {

// "embed" for `python -u embed.py`, "ffmpeg" for `ffmpeg -i in.mp4`. Always fit to name a run.
std::string job_title(const std::vector<std::string>& command);

}  // namespace stallwatch
