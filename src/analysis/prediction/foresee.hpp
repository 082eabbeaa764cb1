// Adds to a report what a replay says: its fixes, and the verdict that they prove.
#pragma once

#include "analysis/device/view.hpp"
#include "analysis/prediction/predictor.hpp"

namespace stallwatch {

struct Foresight {
  Predictor predictor;
  std::vector<Replayed> tried;
};

// `report` has the verdict from the totals, on `steady`, which is the sum of the records' steady intervals.
Foresight foresee(Report& report, const DeviceRecords& records, const Totals& steady, const PipelineReport& pipeline,
                  const DetailSource& source);

}  // namespace stallwatch
