#include "targets/selection.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <format>
#include <set>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "targets/credentials.hpp"
#include "targets/ignore_rules.hpp"
#include "targets/patterns.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

bool holds_a_home(const fs::path& folder) {
  std::error_code unreadable;
  const fs::path real = fs::weakly_canonical(folder, unreadable);
  const passwd* user = getpwuid(getuid());
  const std::array<std::string, 2> homes{environment_variable("HOME"), user != nullptr ? user->pw_dir : ""};
  return real == "/" || std::ranges::any_of(homes, [&](const std::string& home) {
           return !home.empty() &&
                  std::ranges::mismatch(real, fs::weakly_canonical(home, unreadable)).in1 == real.end();
         });
}

// Returns what an entry of `send` matches on disk. It is used when the ignore rules exclude all of those files.
std::set<std::string> ignored_files_of(const fs::path& project, const std::string& entry) {
  std::set<std::string> files;
  for (const fs::path& path : find_matches(project, entry)) {
    // A symlink to a folder is sent as the folder, because its files could not be unpacked through the link.
    if (!fs::is_directory(project / path) || fs::is_empty(project / path)) {
      files.insert(path);
      continue;
    }
    for (const auto& inner : fs::recursive_directory_iterator(project / path)) {
      if (inner.is_symlink() || !inner.is_directory() || fs::is_empty(inner))
        files.insert(inner.path().lexically_normal().lexically_relative(project));
    }
  }
  return files;
}

// An entry names a credential if it is its path or itself looks like one, as ".aws" and "certs/*.pem" do.
bool names_credential(const std::string& entry, const std::string& file, const fs::path& credential) {
  const fs::path path = fs::path(entry).lexically_normal();
  if (path == file || path == credential) return true;
  const fs::path marked = credential_in(path);
  return !marked.empty() && matches(marked.native(), credential.native());
}

}  // namespace

Target outside_home(Target target, const fs::path& here) {
  const bool is_broad = std::ranges::any_of(target.send, [](const std::string& pattern) {
    const fs::path path = fs::path(pattern).lexically_normal();
    return path == "." || path.empty() || path.begin()->native().find_first_not_of("*?.") == std::string::npos;
  });
  if (!is_broad || !holds_a_home(target.project)) return target;
  if (holds_a_home(here)) {
    throw bad_input(
        std::format("refusing to send all of {}, which is a home folder or above one. Run from a project's folder, or "
                    "list the files under `send` in {}",
                    here.string(), (target.project / "stallwatch.toml").string()));
  }
  target.project = here;
  std::error_code unreadable;
  for (fs::path above = here; !holds_a_home(above); above = above.parent_path()) {
    if (!fs::exists(above / ".git", unreadable)) continue;
    target.project = above;
    break;
  }
  return target;
}

Selection select_files(const Target& target) {
  std::set<std::string> unignored = unignored_files(target.project);
  for (const fs::path& own : {target.project / target.results_folder, runs_home()}) {
    const std::string prefix = (own / "").lexically_normal().lexically_relative(target.project);
    std::erase_if(unignored,
                  [&](const std::string& file) { return file.starts_with(prefix) && prefix.ends_with('/'); });
  }
  std::set<std::string> chosen;
  std::map<std::string, std::string> withheld;  // Maps each withheld file to the name under which the plan lists it.
  for (const std::string& entry : target.send) {
    std::set<std::string> files;
    std::ranges::copy_if(unignored, std::inserter(files, files.end()),
                         [&](const std::string& file) { return matches(entry, file); });
    if (files.empty() && !matches(entry, "\x01")) {
      files = ignored_files_of(target.project, entry);
      if (files.empty())
        throw bad_input(std::format("`send` lists {}, which does not exist in {}", entry, target.project.string()));
    }
    for (const std::string& file : files) {
      const fs::path credential = find_credential(target.project, file);
      if (credential.empty() || names_credential(entry, file, credential)) {
        chosen.insert(file);
      } else {
        withheld[file] = credential.string() + (credential == file ? "" : "/");
      }
    }
  }
  std::set<std::string> credentials;
  for (const auto& [file, name] : withheld) {
    // If `send` names part of a folder, the rest is listed file by file.
    const auto next = chosen.lower_bound(name);
    const bool is_partly_sent = name.ends_with('/') && next != chosen.end() && next->starts_with(name);
    if (!chosen.contains(file)) credentials.insert(is_partly_sent ? file : name);
  }
  return {.files = {chosen.begin(), chosen.end()}, .credentials = {credentials.begin(), credentials.end()}};
}

}  // namespace stallwatch::targets
