// Recognizes files that hold keys and passwords. They are uploaded only if the user names them.
#pragma once

#include <filesystem>

namespace stallwatch::targets {

// Returns the prefix of a relative path that marks it as a credential, such as ".aws" for ".aws/config", or an empty
// path. It does not read the disk.
std::filesystem::path credential_in(const std::filesystem::path& path);

// Works like credential_in for `root / file`, and also recognizes a private key by content and a symlink to a
// credential.
std::filesystem::path find_credential(const std::filesystem::path& root, const std::filesystem::path& file);

}  // namespace stallwatch::targets
