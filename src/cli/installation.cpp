#include "cli/installation.hpp"

#include <algorithm>

#include "base/child.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "record/job_environment.hpp"

namespace stallwatch::cli {
namespace {

namespace fs = std::filesystem;

fs::path bin_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

bool is_package(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / kBootFolder / "sitecustomize.py", unreadable);
}

}  // namespace

fs::path package_folder() {
  const fs::path prefix = bin_folder().parent_path();
  // `pip install --target` and `cmake --install` put the package directly under the prefix.
  if (is_package(prefix / "stallwatch")) return prefix / "stallwatch";
  std::error_code unreadable;
  for (const char* libraries : {"lib", "lib64"}) {
    for (const auto& python : fs::directory_iterator(prefix / libraries, unreadable)) {
      if (!python.path().filename().native().starts_with("python")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        if (fs::path folder = python.path() / packages / "stallwatch"; is_package(folder)) return folder;
      }
    }
  }
  throw Error("cannot find the stallwatch package under " + prefix.string() + ". Reinstall stallwatch");
}

std::string own_python() {
  const fs::path beside = bin_folder() / "python3";
  return fs::exists(beside) ? beside.string() : "python3";
}

void restore_path_under_uvx() {
  const std::string path = environment_variable("PATH");
  const std::size_t end = path.find(':');
  std::error_code unreadable;
  if (environment_variable("UV").empty() || end == std::string::npos ||
      !fs::equivalent(path.substr(0, end), bin_folder(), unreadable))
    return;
  if (fs::equivalent(environment_variable("VIRTUAL_ENV"), bin_folder().parent_path(), unreadable))
    return;  // It is `uv run`.
  const auto is_installed = [](const fs::directory_entry& each) { return each.path().extension() == ".dist-info"; };
  if (std::ranges::count_if(fs::directory_iterator(package_folder().parent_path(), unreadable), is_installed) == 1)
    setenv("PATH", path.substr(end + 1).c_str(), 1);
}

std::string find_python_package(const char* name) {
  // The script removes the current folder from sys.path, where `python -c` puts it first.
  constexpr const char* kFind =
      "import sys; sys.path[:] = filter(None, sys.path); import importlib.util as u\n"
      "if s := u.find_spec(sys.argv[1]): print(*s.submodule_search_locations, end='')";
  try {
    return run_program({own_python(), "-c", kFind, name}).output;
  } catch (const Error&) {
    return "";
  }
}

}  // namespace stallwatch::cli
