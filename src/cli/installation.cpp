#include "cli/installation.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>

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
  if (is_package(prefix / "stallwatch")) return prefix / "stallwatch";  // pip's --target, and cmake --install
  std::error_code unreadable;
  for (const char* libraries : {"lib", "lib64"}) {
    for (const auto& python : fs::directory_iterator(prefix / libraries, unreadable)) {
      if (!python.path().filename().native().starts_with("python")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        if (fs::path folder = python.path() / packages / "stallwatch"; is_package(folder)) return folder;
      }
    }
  }
  throw Error("the stallwatch package is not under " + prefix.string() + "; install stallwatch again");
}

std::string own_python() {
  const fs::path beside = bin_folder() / "python3";
  return fs::exists(beside) ? beside.string() : "python3";
}

std::string find_python_package(const char* name) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  // Not in the current folder, which -c puts first.
  std::array<std::string, 4> words{own_python(), "-c",
                                   "import sys; sys.path[:] = filter(None, sys.path); import importlib.util as u\n"
                                   "if s := u.find_spec(sys.argv[1]): print(*s.submodule_search_locations, end='')",
                                   name};
  std::array<char*, 5> arguments{words[0].data(), words[1].data(), words[2].data(), words[3].data()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t pid = 0;
  const bool has_started = posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (has_started) waitpid(pid, nullptr, 0);
  std::array<char, PATH_MAX> folder{};
  const ssize_t size = read(ends[0], folder.data(), folder.size());
  close(ends[0]);
  return {folder.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace stallwatch::cli
