// The changes that every report simulates: more workers, larger queues, and each stage and shared resource relieved.
#pragma once

#include "analysis/facts/facts.hpp"
#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

// Nothing is tried if the predictor declines.
Simulations simulate_candidates(const Predictor& predictor, const Facts& facts);

}  // namespace stallwatch
