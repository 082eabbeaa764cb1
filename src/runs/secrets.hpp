// Keeps keys and tokens out of what a run stores.
#pragma once

#include <string>
#include <vector>

namespace stallwatch {

// It names, with commas between, more variables that are secret.
inline constexpr const char* kSecretsVariable = "STALLWATCH_SECRETS";

// Masks the values of options and variables with secret-sounding names, passwords in URLs, tokens of
// well-known shapes, and the values of such variables in `environment` ("NAME=VALUE"), wherever they stand.
std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment);

// The same in two steps, for many texts.
std::vector<std::string> secrets_in(const std::vector<std::string>& environment);
std::string mask_text(std::string_view text, const std::vector<std::string>& secrets);

// Whether mask_secrets may have changed it.
bool has_masks(const std::vector<std::string>& command);

}  // namespace stallwatch
