// Reads the settings that a user gives: the file that `tune` writes, and the words of --set, --only and --skip.
#pragma once

#include <filesystem>
#include <map>

#include "analysis/settings.hpp"

namespace stallwatch {

struct TunedFile {
  std::string machine;  // This is the processor that it was measured on, if it says.
  std::map<Setting, std::string> settings;
};

// All of these throw bad_input. Names and values may be in any letter case, and a switch may be true or false.
TunedFile read_tuned_file(const std::filesystem::path& path);
Setting parse_tunable_setting(std::string_view name);
// Returns the value as the job's Python expects it.
std::string parse_setting_value(Setting setting, std::string_view text);

// Returns the names of the settings that can be applied to a job.
std::vector<std::string> tunable_settings();

}  // namespace stallwatch
