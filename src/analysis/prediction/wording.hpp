// Changes and limits in the user's own terms.
#pragma once

#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

Prediction describe_changes(const Changes& changes, const Setup& setup);

// Names the next bottleneck. `demands` and `time` are shares of the unchanged time.
void describe_limit(Gain& gain, const replay::Demands& demands, double time, const Setup& setup);

}  // namespace stallwatch
