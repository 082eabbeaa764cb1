// The rules, and what they share. A rule is a pure function from Facts to findings: it sees the host and the device
// together, writes no sentences, and never changes another rule's finding. The table in causes.hpp declares each one.
#pragma once

#include <algorithm>

#include "analysis/evidence.hpp"
#include "analysis/facts/facts.hpp"
#include "analysis/facts/hot_lines.hpp"
#include "analysis/facts/thread_pool.hpp"
#include "analysis/finding.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

// Several causes may share a rule.
#define STALLWATCH_ROW(name, priority, is_removable, rule) Findings rule(const Facts& facts);
STALLWATCH_CAUSES(STALLWATCH_ROW)  // NOLINT(readability-redundant-declaration)
#undef STALLWATCH_ROW

// Returns the findings of all the rules, which include what bounds the job.
Findings apply_rules(const Facts& facts);

// These three make a fix of each basis. An estimate is the share of the steady stretch that the fix should save.
Fix untested_fix(const Facts& facts, Setting setting, std::string value);
Fix estimated_fix(const Facts& facts, Setting setting, std::string value, double saved_share);
// This one removes its cause altogether, so the replay's gain for that replaces the estimate if there is a replay.
Fix removing_fix(const Facts& facts, Setting setting, std::string value, const Finding& finding);
// Spells a fix of `threads` for that pool's library.
Fix for_pool(Fix fix, const ThreadPool& pool);
// Returns the simulated worker counts, capacities and overlaps that gain, the largest gain first.
std::vector<Fix> replayed_fixes(const Facts& facts);

// The host's time costs nothing while the GPU has work. Returns what is left of a finding on the host, which may be
// nothing, given that it can only idle the GPU for the reason `why`, or for any reason if none is given.
Findings exposed(const Facts& facts, Finding finding, std::optional<Idle> why = std::nullopt);

// Returns the GPU's timeline, or null if it was not timed or its rank holds the others back, which is one finding.
const DeviceView* timeline_to_judge(const Facts& facts);
// Returns a finding for `share` of that timeline.
Finding on_gpu(const DeviceView& device, Cause cause, double share, std::any evidence = {});

// What limits a pipeline, by its totals and the replay; and what limits a server, given that.
Finding judge_pipeline(const Facts& facts);
Findings judge_server(const Facts& facts, Finding on_stages);
// What bounds a job that mostly generates, or mostly maps over data. Each is empty for any other job.
std::optional<Finding> judge_generation(const Facts& facts);
std::optional<Finding> judge_maps(const Facts& facts);
// These stand for `find_padding` and `find_idle_cores` in such jobs.
Findings find_generation_padding(const Facts& facts);
Findings find_idle_cores_in_maps(const Facts& facts);
// What a job that its GPU limits could try. Only a profile gives its fixes a gain.
Finding judge_busy_gpu(const Facts& facts, const DeviceView& device);
// Whether the job trains with an optimizer that torch could fuse.
bool may_fuse_optimizer(const Facts& facts);

// Why this rank waits for data, however short the wait.
Finding explain_input_wait(const Facts& facts, const TrainingLoop& loop, const RankTotals& rank);
std::optional<Finding> find_late_gpu(const Facts& facts);
std::optional<Finding> find_copied_pages(Intervals intervals);

}  // namespace stallwatch
