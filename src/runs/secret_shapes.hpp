// Finds secrets whose values are not known, by how they look and by what stands before them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace stallwatch {

// Whether any value after a secret-sounding name counts, or only one that looks like a key or follows "password".
enum class Suspicion : std::uint8_t { any_value, keys_only };

// Parts of `text`, in order. It may be one argument, a whole shell script, or many lines.
std::vector<std::string_view> find_secret_shapes(std::string_view text, Suspicion suspicion);

// Whether the argument after this one is a secret.
bool is_secret_option(std::string_view argument);

// Whether it has a long run of both letters and digits, as words and the names of layers do not.
bool looks_generated(std::string_view value);

}  // namespace stallwatch
