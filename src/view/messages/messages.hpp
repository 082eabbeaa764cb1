// One message for each cause, and the phrases that several share. The table in analysis/causes.hpp declares them.
#pragma once

#include <algorithm>
#include <format>

#include "analysis/evidence.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "view/explanation.hpp"

namespace stallwatch {

#define STALLWATCH_ROW(name, ...) Explanation explain_##name(const Finding& finding, const Report& report);
STALLWATCH_CAUSES(STALLWATCH_ROW)
#undef STALLWATCH_ROW

// These explain the general causes where they are not about a pipeline's stage. Each returns nothing for other
// findings.
std::optional<Explanation> explain_training_work(const Finding& finding, const Report& report);
std::optional<Explanation> explain_server(const Finding& finding, const Report& report);
std::optional<Explanation> explain_costliest_operator(const Finding& finding, const Report& report);
std::optional<Explanation> explain_generation_work(const Finding& finding, const Report& report);
std::optional<Explanation> explain_map_work(const Finding& finding, const Report& report);
// These two stand for `explain_padding` and `explain_idle_cores` where the finding has their evidence.
Explanation explain_generation_padding(const GenerationPadding& padding, const Report& report);
Explanation explain_idle_cores_in_map(const Finding& finding, const MapWork& work);

// Returns the stage with that name, or an empty one if the report has none.
const StageReport& stage_named(const Report& report, const std::optional<std::string>& name);
// Returns the finding's fix for that setting, or null if it has none.
const Fix* fix_for(const Finding& finding, Setting setting);
// Returns the setting as the job's framework spells it, such as "dataloader_num_workers=4".
std::string assignment(const Fix& fix);

// Returns "Its input queue was 98% full and its output queue 2% full. ", or "" for a stage on no queue.
std::string describe_queues(const Report& report, const StageReport& stage);
std::string describe_waiting(const Waiting& waiting, std::string_view who);
// Returns "The GPU", or "Rank 1's GPU".
std::string name_gpu(const Report& report);
// Returns a headline such as "The GPU waits for input, 40% of the time."
std::string gpu_headline(const Finding& finding, const Report& report, std::string_view does);
// Returns words that follow "idle", such as "for input".
const char* describe_idle(Idle why);
std::string describe_gpu_time(const Report& report);

}  // namespace stallwatch
