// Locates the rest of the installation, starting from this executable's path.
#pragma once

#include <filesystem>
#include <string>

namespace stallwatch::cli {

// Returns the Python package's folder, which also holds the probe, the headers and the demo. Throws Error.
std::filesystem::path package_folder();

// Returns the interpreter that this command was installed for, or else `python3` from PATH.
std::string own_python();

// uvx puts this command's own environment first on PATH, where `python` would hide the job's. This takes it off again,
// unless the user has installed other packages there.
void restore_path_under_uvx();

// Returns the folder from which that interpreter would import the package, or an empty string.
std::string find_python_package(const char* name);

}  // namespace stallwatch::cli
