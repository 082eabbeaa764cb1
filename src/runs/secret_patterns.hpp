// Finds secrets whose values are not known in advance, by their pattern and by the name that precedes them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace stallwatch {

// Selects what counts after a secret-sounding name: any value, or only one that looks like a key or follows "password".
enum class MatchMode : std::uint8_t { any_value, keys_only };

// Returns the parts of `text` that look secret, in order. The text may be an argument, a shell script or many lines.
std::vector<std::string_view> find_secret_patterns(std::string_view text, MatchMode mode);

// Returns whether `argument` is an option, such as --token, whose next argument is a secret.
bool is_secret_option(std::string_view argument);

// Returns whether `value` has a long run of mixed letters and digits, which words and layer names do not.
bool looks_generated(std::string_view value);

}  // namespace stallwatch
