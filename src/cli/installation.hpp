// Where the rest of stallwatch is, seen from this executable.
#pragma once

#include <filesystem>
#include <string>

namespace stallwatch::cli {

// The Python package, which also holds the probe, the headers and the demo. Throws Error.
std::filesystem::path package_folder();

// The interpreter that this command was installed for, else `python3` from the path.
std::string own_python();

// The folder in which that interpreter would find the package; empty if it would not.
std::string find_python_package(const char* name);

}  // namespace stallwatch::cli
