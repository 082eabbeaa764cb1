// Where the rest of stallwatch is, seen from this executable.
#pragma once

#include <filesystem>
#include <string>

namespace stallwatch::cli {

// The Python package, which also holds the probe, the headers and the demo. Throws Error.
std::filesystem::path package_folder();

// The interpreter that this command was installed for, else `python3` from the path.
std::string own_python();

}  // namespace stallwatch::cli
