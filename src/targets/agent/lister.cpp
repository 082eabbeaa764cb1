#include "targets/agent/lister.hpp"

#include <glob.h>

#include "events/clock.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVolume = "_volume";

// `**/` stands for any number of folders.
std::vector<fs::path> match(const std::string& pattern) {
  if (const std::size_t at = pattern.find("**/"); at != std::string::npos) {
    constexpr int kDeepest = 16;
    std::vector<fs::path> paths;
    std::string folders = pattern.substr(0, at);
    for (int depth = 0; depth < kDeepest && (depth == 0 || !match(folders).empty()); ++depth, folders += "*/")
      std::ranges::move(match(folders + pattern.substr(at + 3)), std::back_inserter(paths));
    return paths;
  }
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

void Lister::visit(const fs::path& path, bool is_named) {
  constexpr Nanos kLeftAlone = 2 * kSecond;
  struct stat file{};
  if (stat(path.c_str(), &file) != 0 || path.filename() == "__pycache__" || path.filename() == kVolume) return;
  std::error_code vanished;
  if (S_ISDIR(file.st_mode) && (is_named || follows_links_ || !fs::is_symlink(path, vanished)) &&
      folders_.emplace(file.st_dev, file.st_ino).second) {
    // Links last, so that a folder comes under its own name.
    for (const bool links : {false, true}) {
      for (const auto& entry : fs::directory_iterator(path, vanished)) {
        if (entry.is_symlink(vanished) == links) visit(entry, false);
      }
    }
  }
  const Nanos changed = nanos_of(file.st_mtim);
  if (!S_ISREG(file.st_mode) || nanos_of(file.st_ctim) < since_) return;
  if (!takes_all_ && std::abs(read_clock(CLOCK_REALTIME) - changed) < kLeftAlone) return;
  const std::string name = path.lexically_normal();
  if (std::exchange(told_[name], changed + 1) != changed + 1) files_.push_back({name, file.st_size, changed});
}

// Hidden folders there are caches. The link gives the rest a name inside the job's folder.
void Lister::visit_volume(const Site& site) {
  std::error_code ignored;
  fs::create_directory_symlink(site.folder.parent_path(), kVolume, ignored);
  for (const auto& entry : fs::directory_iterator(kVolume, ignored)) {
    const fs::path name = entry.path().filename();
    if (name != site.folder.filename() && !name.native().starts_with('.')) visit(entry, false);
  }
}

Json Lister::list(const Site& site, const Json& request) {
  struct stat started{};
  files_ = Json::array();
  if (stat((site.folder / "started").c_str(), &started) != 0) return {{"files", files_}};
  const std::vector<std::string> patterns = request.at("patterns");
  takes_all_ = request.at("all");
  follows_links_ = request.at("last_chance");
  if (takes_all_) told_.clear();
  folders_.clear();
  since_ = 0;
  bool has_missed = false;
  for (const std::string& pattern : patterns) {
    const auto paths = match(pattern);
    has_missed = has_missed || paths.empty();
    for (const fs::path& path : paths) visit(path, true);
  }
  // A mistake in a pattern must not cost the results.
  if (patterns.empty() || (has_missed && follows_links_)) {
    since_ = nanos_of(started.st_ctim);
    visit(".", true);
    if (follows_links_) visit_volume(site);
  }
  return {{"files", files_}};
}

}  // namespace stallwatch::targets
