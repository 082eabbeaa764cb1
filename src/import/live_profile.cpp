#include "import/live_profile.hpp"

#include "base/error.hpp"
#include "import/torch_phases.hpp"
#include "import/torch_trace.hpp"
#include "store/layout.hpp"
#include "store/trace_file.hpp"

namespace stallwatch {

void store_live_profile(const std::filesystem::path& summary, ProfileFacts facts, Secrets secrets) {
  Names names;
  TorchTrace torch = read_torch_trace(raw_profile_path(summary), names, [](std::size_t) {});
  if (!torch.fault.empty()) throw Error("torch's trace is truncated or malformed " + torch.fault);
  Trace& trace = torch.trace;
  if (find_phases(trace, names).step_ends.empty()) throw Error("torch's trace holds no whole step");
  // The job names its own modules and annotations.
  std::map<NameId, NameId> masked;
  for (HostScope& scope : trace.scopes) {
    const auto [entry, is_new] = masked.try_emplace(scope.name);
    if (is_new) entry->second = names.intern(secrets.mask_name(names[scope.name]));
    scope.name = entry->second;
  }
  facts.source = TraceSource::profile;
  facts.device = torch.device_name();
  store_trace(summary, facts, trace, names);
}

}  // namespace stallwatch
