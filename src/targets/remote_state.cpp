#include "targets/remote_state.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "runs/remote.hpp"

namespace stallwatch::targets {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RemoteSpec, token, project, folder, ssh, address, results, timeout_s,
                                                may_have_launched, is_kept, api, key_mark, asked_pod, asked_at,
                                                requests, had_unclear_answer, volume_gb, network_volume, start_by,
                                                job_ends_by, grace_s, seen_at)

RemoteState RemoteState::load(const std::filesystem::path& folder) {
  return {.folder = folder, .machine = read_machine(folder).value(), .spec = read_remote_spec(folder)};
}

void RemoteState::save() const { write_machine(folder, machine, spec); }

bool RemoteState::try_to_save() const {
  try {
    save();
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool RemoteState::is_requested(const char* file) const { return access((folder / file).c_str(), F_OK) == 0; }

}  // namespace stallwatch::targets
