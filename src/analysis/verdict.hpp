// The verdict on a steady stretch, and the loss that it implies.
#pragma once

#include <vector>

#include "analysis/limit.hpp"

namespace stallwatch {

struct Judgement {
  Verdict verdict;
  std::vector<Finding> findings;
};

Judgement judge(const Totals& steady, const PipelineReport& pipeline, Proof proof = {});

Verdict verdict_of(const Finding& finding, const char* confidence);
Finding finding_of(const Verdict& verdict, double lost_s);

// Of the verdict, and of the finding that it is.
void replace_remedy(Report& report, const std::string& remedy);

}  // namespace stallwatch
