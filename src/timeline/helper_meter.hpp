// Attributes the CPU time of one process's helper threads to the stages that keep them busy.
#pragma once

#include <functional>
#include <map>

#include "events/event.hpp"

namespace stallwatch {

struct CoreTime {
  Nanos cpu = 0;
  Nanos run_queue = 0;
};

class HelperMeter {
 public:
  // `call` is kNoName for a thread that is not known to serve one.
  void spend(NameId call, CoreTime time);
  void declare_pool(NameId call) { pools_[call]; }

  // These three add evidence of which stage keeps the helpers busy, strongest first.
  void in_call(NameId stage, NameId call, Nanos time);
  void in_native_code(NameId stage, Nanos time) { pools_[kNoName].claims[stage] += static_cast<double>(time); }
  void on_core(NameId stage, Nanos time);

  void share_out(const std::function<void(NameId stage, CoreTime)>& charge);

 private:
  struct Pool {
    CoreTime unpaid;
    std::map<NameId, double> claims;  // Each stage's claim decays slowly, since a pool keeps spinning after its call.
  };
  std::map<NameId, Pool> pools_;
};

}  // namespace stallwatch
