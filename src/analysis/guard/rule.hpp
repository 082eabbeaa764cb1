// The rules of --stop-if and --alert-if, and the alarms that the guard raises. docs/guard.md defines each rule.
#pragma once

#include <string>

#include "timeline/run.hpp"

namespace stallwatch {

struct Rule {
  enum class Kind : std::uint8_t { hang, nan, idle_gpu };

  Kind kind{};
  Nanos timeout = 0;
  bool stops = false;  // If this is false, the rule only alerts.
  std::string words;   // The rule as the user would type it.
};

// Parses "hang=10m", "nan" or "idle-gpu=5m". Throws bad_input.
Rule parse_rule(const std::string& text, bool stops);

// Returns whether the run's stop reason is a rule's alarm. Only the alarm's text is stored.
bool was_stopped_by_a_rule(const Run& run);

struct Alarm {
  enum class Kind : std::uint8_t { warning, alert, checkpoint, stop };

  Kind kind{};
  std::string text;
};

}  // namespace stallwatch
