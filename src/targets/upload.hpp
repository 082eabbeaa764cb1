// Uploads the user's files and this build of stallwatch to the remote machine.
#pragma once

#include <functional>

#include "targets/remote_state.hpp"

namespace stallwatch::targets {

// Polls `goes_on` throughout, and cancels the upload when it returns false. Throws Error.
void upload_bundle(const RemoteSpec& spec, const Submission& submission, const std::function<bool()>& should_continue);

}  // namespace stallwatch::targets
