// Reads a small TOML file that a user may have edited.
#pragma once

#include <toml.hpp>

#include <filesystem>
#include <map>

namespace stallwatch {

struct SortedKeys : toml::type_config {
  template <class Key, class Mapped>
  using table_type = std::map<Key, Mapped>;
};
using TomlValue = toml::basic_value<SortedKeys>;
using TomlTable = TomlValue::table_type;

// Throws bad_input, which names the line, if the file is too large or is not TOML.
TomlTable read_toml(const std::filesystem::path& path);

}  // namespace stallwatch
