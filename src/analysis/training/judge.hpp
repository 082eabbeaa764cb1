// The verdict and findings of a training run.
#pragma once

#include "analysis/training/loop.hpp"
#include "analysis/verdict.hpp"

namespace stallwatch {

// `as_pipeline` is what the rules for any job make of it, which tell of a quota or of other programs.
Judgement judge_training(const Loop& loop, const Judgement& as_pipeline);

// For a record that ends long after its last step, with no evaluation, checkpoint or compile to explain that.
std::optional<Verdict> find_stuck_loop(const Loop& loop);

}  // namespace stallwatch
