#include "targets/agent/file_search.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "targets/patterns.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// A download, an installer or a compiler can recreate these.
constexpr std::array kCacheFolders{".cache",      ".nv",           ".triton",       ".npm",         "models--*--*",
                                   "datasets--*", "site-packages", "dist-packages", "node_modules", "torchinductor_*"};

// These hold the kernel's files, installed packages and login records.
constexpr std::array<std::string_view, 23> kSystemPaths{"/proc",
                                                        "/sys",
                                                        "/dev",
                                                        "/run",
                                                        "/etc",
                                                        "/bin",
                                                        "/sbin",
                                                        "/lib",
                                                        "/lib64",
                                                        "/usr/bin",
                                                        "/usr/sbin",
                                                        "/usr/lib",
                                                        "/usr/libexec",
                                                        "/usr/share",
                                                        "/usr/include",
                                                        "/var/cache",
                                                        "/var/lib/apt",
                                                        "/var/lib/dpkg",
                                                        "/var/log/apt",
                                                        "/var/log/dpkg.log",
                                                        "/var/log/wtmp",
                                                        "/var/log/btmp",
                                                        "/var/log/lastlog"};

// Logging in to a service leaves these in the home folder.
constexpr std::array<std::string_view, 4> kLoginFiles{".netrc", ".git-credentials", ".ssh", ".aws"};

bool is_cache(const fs::path& folder) {
  const std::string name = folder.filename();
  return std::ranges::any_of(kCacheFolders, [&](const char* cache) { return fnmatch(cache, name.c_str(), 0) == 0; }) ||
         access((folder / "CACHEDIR.TAG").c_str(), F_OK) == 0;
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// The run's own volume is exempt, because it may be inside a system folder such as /dev/shm.
bool is_of_the_system(const fs::path& path, const RemoteLayout& layout) {
  return std::ranges::any_of(kSystemPaths, [&](std::string_view system) {
    return lies_in(path.native(), system) && !lies_in(path.native(), layout.volume().native());
  });
}

}  // namespace

FileSearch::FileSearch(const RemoteLayout& layout, bool follows_links)
    : layout_(layout), follows_links_(follows_links) {
  struct stat started{};
  if (stat((layout.folder / "started").c_str(), &started) == 0) started_at_ns_ = nanos_of(started.st_ctim);
  std::error_code is_missing;
  visited_ = {layout.folder, layout.folder / "tool", layout.saved(), fs::canonical(layout.record(), is_missing)};
}

void FileSearch::visit(const fs::path& source, const fs::path& name, Rules rules, bool is_named) {
  struct stat file{};
  if (lstat(source.c_str(), &file) != 0 || source.filename() == "__pycache__") return;
  fs::path real = source;
  if (S_ISLNK(file.st_mode) || is_named) {
    std::error_code is_broken;
    real = fs::canonical(source, is_broken);
    if (is_broken || stat(real.c_str(), &file) != 0) return;
    const bool is_a_file_in_work = !S_ISDIR(file.st_mode) && lies_in(source.native(), layout_.work().native());
    if (!is_named && !rules.follows_links && !is_a_file_in_work) return;
  }
  if (rules.is_written_only && !is_named && is_of_the_system(real, layout_)) return;
  const bool is_wanted = !rules.is_written_only || nanos_of(file.st_ctim) >= started_at_ns_;
  if (S_ISDIR(file.st_mode)) {
    if ((rules.is_written_only && !is_named && is_cache(real)) || !visited_.insert(real).second) return;
    if (access(real.c_str(), R_OK | X_OK) == 0) {
      visit_entries(real, name, rules);
      return;
    }
  } else if (!S_ISREG(file.st_mode)) {
    return;
  }
  if (is_wanted) files.push_back({name.lexically_normal(), real, file.st_size, nanos_of(file.st_mtim)});
}

void FileSearch::visit_entries(const fs::path& folder, const fs::path& name, Rules rules) {
  // Symlinks come last, so that a folder is found under its real name.
  std::set<std::pair<bool, std::string>> entries;
  std::error_code vanished;
  for (fs::directory_iterator entry(folder, vanished); entry != fs::directory_iterator(); entry.increment(vanished))
    entries.emplace(entry->is_symlink(vanished), entry->path().filename());
  for (const auto& [is_link, entry] : entries) {
    if (folder != layout_.folder || !RemoteLayout::is_own(entry)) visit(folder / entry, name / entry, rules, false);
  }
}

void FileSearch::add_matches(const std::string& pattern) {
  for (const fs::path& path : find_matches(layout_.work(), pattern))
    visit(layout_.work() / path, path, {.is_written_only = false, .follows_links = follows_links_}, true);
}

void FileSearch::add_written_in_work() { visit(layout_.work(), "", {.follows_links = follows_links_}, true); }

void FileSearch::add_written_in_parent() { visit_entries(layout_.folder, "_parent", {}); }

void FileSearch::add_written_on_volume() { visit(layout_.volume(), "_volume", {}, true); }

void FileSearch::add_written_on_disk() {
  if (layout_.has("restarted")) return;
  visited_.insert(layout_.volume());
  const auto before = std::ssize(files);
  const std::string disks = layout_.read("disks");
  for (const fs::path disk : split(disks, "\n")) visit(disk, "_disk" / disk.relative_path(), {}, true);
  const auto logins = std::ranges::remove_if(files.begin() + before, files.end(), [](const FoundFile& file) {
    return std::ranges::any_of(fs::path(file.name),
                               [](const fs::path& part) { return std::ranges::contains(kLoginFiles, part.native()); });
  });
  files.erase(logins.begin(), logins.end());
}

void FileSearch::add_saved() {
  std::set<std::string> copies_of_found;
  for (const FoundFile& file : files) copies_of_found.insert(layout_.saved().native() + file.source);
  visit_entries(layout_.saved(), "_disk", {.is_written_only = false});
  std::erase_if(files, [&](const FoundFile& file) { return copies_of_found.contains(file.source); });
}

}  // namespace stallwatch::targets
