#include "targets/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <span>
#include <string>

#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;
using PathNames = std::span<const std::string_view>;

constexpr std::string_view kAnyFolders = "**";

std::vector<std::string_view> names_in(std::string_view path) {
  std::vector<std::string_view> names = split(path, "/");
  std::erase(names, ".");
  return names;
}

bool name_matches(std::string_view pattern, std::string_view name) {
  return pattern == name || fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

bool start_matches(PathNames pattern, PathNames path) {
  if (pattern.empty()) return true;
  if (pattern.front() == kAnyFolders)
    return start_matches(pattern.subspan(1), path) || (!path.empty() && start_matches(pattern, path.subspan(1)));
  return !path.empty() && name_matches(pattern.front(), path.front()) &&
         start_matches(pattern.subspan(1), path.subspan(1));
}

struct PatternSearch {
  void visit(const fs::path& path, PathNames pattern) {
    std::error_code unreadable;
    if (std::ranges::all_of(pattern, [](std::string_view name) { return name == kAnyFolders; })) {
      if (fs::exists(fs::symlink_status(root / path, unreadable))) found.insert(path.empty() ? "." : path);
    } else if (pattern.front().find_first_of("*?[\\") == std::string_view::npos) {
      visit(path / pattern.front(), pattern.subspan(1));
    } else if (fs::is_directory(root / path, unreadable)) {
      search_folder(path, pattern);
    }
  }

  void search_folder(const fs::path& folder, PathNames pattern) {
    std::error_code unreadable;
    const bool is_any_depth = pattern.front() == kAnyFolders;
    if (is_any_depth && !searched.emplace(fs::canonical(root / folder, unreadable), pattern.size()).second) return;
    if (is_any_depth) visit(folder, pattern.subspan(1));
    // Symlinks come last, so that a folder is found under its real name.
    std::set<std::pair<bool, fs::path>> entries;
    for (fs::directory_iterator entry(root / folder, unreadable); entry != fs::directory_iterator();
         entry.increment(unreadable))
      entries.emplace(entry->is_symlink(unreadable), entry->path().filename());
    for (const auto& [is_link, name] : entries) {
      if (is_any_depth || name_matches(pattern.front(), name.native()))
        visit(folder / name, pattern.subspan(is_any_depth ? 0 : 1));
    }
  }

  fs::path root;
  std::set<fs::path> found;
  // Each folder is paired with the remaining length of the pattern.
  std::set<std::pair<fs::path, std::size_t>> searched;
};

}  // namespace

bool matches(std::string_view pattern, std::string_view path) {
  return start_matches(names_in(pattern), names_in(path));
}

std::vector<fs::path> find_matches(const fs::path& root, std::string_view pattern) {
  PatternSearch search{.root = root};
  search.visit("", names_in(pattern));
  return {search.found.begin(), search.found.end()};
}

}  // namespace stallwatch::targets
