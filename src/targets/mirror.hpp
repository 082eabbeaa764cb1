// Copies a run's files from the machine as they grow. What is here says where to go on, so no break loses or doubles a
// byte.
#pragma once

#include "targets/link.hpp"

namespace stallwatch::targets {

// Brings one piece of each file, and returns whether the copy is whole. Throws Error.
bool mirror_record(Link& link, const std::filesystem::path& folder, bool with_detail);

}  // namespace stallwatch::targets
