// A job's command line as a run keeps it.
#pragma once

#include <string>
#include <vector>

namespace stallwatch {

// It names, with commas between, more variables that are secret.
inline constexpr const char* kSecretsVariable = "STALLWATCH_SECRETS";

// Masks the values of options and variables with secret-sounding names, passwords in URLs, tokens of
// well-known shapes, and the values of such variables in `environment` ("NAME=VALUE"), wherever they stand.
std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment);

// Whether mask_secrets may have changed it.
bool has_masks(const std::vector<std::string>& command);

// "embed" for `python -u embed.py`, "ffmpeg" for `ffmpeg -i in.mp4`. Always fit to name a run.
std::string job_title(const std::vector<std::string>& command);

}  // namespace stallwatch
