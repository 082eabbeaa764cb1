// Tells the files that hold keys and passwords, which leave a machine only if the user names them.
#pragma once

#include <filesystem>

namespace stallwatch::targets {

// The start of that relative path up to the name that marks it as a credential, such as ".aws" of ".aws/config".
// Empty if no name does. It does not look at the disk.
std::filesystem::path credential_in(const std::filesystem::path& path);

// As credential_in for `root / file`, which also counts if it holds a private key or leads to a credential by links.
std::filesystem::path find_credential(const std::filesystem::path& root, const std::filesystem::path& file);

}  // namespace stallwatch::targets
