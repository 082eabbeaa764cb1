// Chooses a run's default name.
#pragma once

#include <string>
#include <vector>

namespace stallwatch {

// Returns "embed" for `python -u embed.py`, and "ffmpeg" for `ffmpeg -i in.mp4`. The result is always a valid run name.
std::string job_title(const std::vector<std::string>& command);

}  // namespace stallwatch
