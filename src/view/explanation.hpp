// Findings in words. Each cause's message is in messages/, and no code reads what they return except to show it.
#pragma once

#include "analysis/report.hpp"

namespace stallwatch {

// Each part is whole sentences, and any but the summary may be empty.
struct Explanation {
  std::string summary;  // This says what is wrong, or what bounds the job.
  std::string evidence;
  std::string remedy;
};

Explanation explain(const Finding& finding, const Report& report);

// Also says how the job died, and how busy its GPU was.
Explanation explain_verdict(const Report& report);

// Returns a few words for a list of runs, such as "decode computes".
std::string abridge(const Finding& verdict);

// Describes the time that the verdict is not about, and the speed verdict that a danger outranks.
std::string describe_elsewhere(const Report& report);

// Returns what a job that its GPU limits could try.
std::vector<std::string> describe_worth_trying(const Finding& verdict, const Report& report);

struct UncheckedText {
  std::string name;  // This is the entry's key in the JSON.
  std::string what;
  std::string how;
  bool needs_a_second_run = false;  // `how` is then a change to try, and describe_second_run() says the rest.
};
std::vector<UncheckedText> describe_unchecked(const Report& report);
// Returns "Training", or "Inference" for steps that only predict.
const char* name_activity(const RunSummary& run);
// Returns how to measure a change, as a clause.
std::string describe_second_run(const Report& report);

}  // namespace stallwatch
