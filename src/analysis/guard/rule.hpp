// The rules of --stop-if and --alert-if, and what the guard raises. docs/guard.md says what each rule counts.
#pragma once

#include <string>

#include "timeline/run.hpp"

namespace stallwatch {

struct Rule {
  enum class Kind : std::uint8_t { hang, nan, idle_gpu };

  Kind kind{};
  Nanos timeout = 0;
  bool stops = false;  // else it only alerts
  std::string words;   // as the user could type it
};

// "hang=10m", "nan" or "idle-gpu=5m". Throws bad_input.
Rule parse_rule(const std::string& text, bool stops);

// Whether a run ended with the text of a rule's alarm, which is all that is stored of it.
bool was_stopped_by_a_rule(const Run& run);

struct Alarm {
  enum class Kind : std::uint8_t { warning, alert, checkpoint, stop };

  Kind kind{};
  std::string text;
};

}  // namespace stallwatch
