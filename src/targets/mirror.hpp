// Mirrors a run's files from the remote machine as they grow. The local file sizes say where to resume, so a disconnect
// never loses or duplicates a byte.
#pragma once

#include "targets/connection.hpp"

namespace stallwatch::targets {

// Copies one piece of each file, and returns whether the mirror is up to date. Throws Error.
bool mirror_record(Connection& connection, const std::filesystem::path& folder, bool with_detail);

}  // namespace stallwatch::targets
