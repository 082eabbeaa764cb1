#include "undo/journal.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include <ctime>
#include <format>

#include "base/files.hpp"
#include "base/text.hpp"

namespace stallwatch::undo {

namespace fs = std::filesystem;
using Kind = Record::Kind;

Journal::Journal(const fs::path& folder) : folder_(folder), file_(open_to_append(folder / kJournalFile)) {
  fs::create_directory(folder / kSavedFolder);
}

void Journal::mark_alive() const { futimens(file_.get(), nullptr); }

bool Journal::is_ignored(const fs::path& path) const {
  return is_within(path, folder_) || is_within(path, "/proc") || is_within(path, "/sys");
}

void Journal::append(Record record) {
  record.written_s = std::time(nullptr);
  write_all(file_, encode(record), folder_ / kJournalFile);
  // After a power cut, a stray new file does no harm, but a lost record of an old one would.
  if (record.kind != Kind::created && !record.path.native().starts_with("/dev/shm/")) fdatasync(file_.get());
}

Journal::Saved& Journal::saved_of(const fs::path& path, const struct stat& status) {
  Saved& saved = saved_[{status.st_dev, status.st_ino}];
  if (new_paths_.erase(path) > 0) saved = Saved::is_new;
  return saved;
}

// Another file is about to take these names, and it may be one of the user's.
void Journal::forget_new_paths(const fs::path& folder, bool keeps_their_files) {
  for (auto each = new_paths_.lower_bound(folder); each != new_paths_.end() && is_within(*each, folder);) {
    if (struct stat status{}; keeps_their_files && lstat(each->c_str(), &status) == 0)
      saved_[{status.st_dev, status.st_ino}] = Saved::is_new;
    each = new_paths_.erase(each);
  }
}

fs::path Journal::next_saved_path() { return folder_ / kSavedFolder / std::to_string(++saved_files_); }

fs::path Journal::save_copy(const fs::path& path, const struct stat& status) {
  constexpr std::uintmax_t kSpareBytes = 64 << 20;
  fs::path copy = next_saved_path();
  if (S_ISLNK(status.st_mode)) {
    fs::copy_symlink(path, copy);
    return copy;
  }
  const Descriptor into = open_to_append(copy);
  if (ioctl(Descriptor(open(copy.c_str(), O_WRONLY | O_CLOEXEC)).get(), FICLONE, open_to_read(path).get()) != 0) {
    if (fs::space(folder_).available < static_cast<std::uintmax_t>(status.st_size) + kSpareBytes)
      throw Error(std::format("there is no room for a copy of its {} in {}. Set STALLWATCH_HOME to a larger disk",
                              format_mebibytes(static_cast<double>(status.st_size) / (1 << 20)), folder_.string()));
    fs::copy_file(path, copy, fs::copy_options::overwrite_existing);
  }
  if (fsync(into.get()) != 0) throw system_failure("cannot save a copy");
  return copy;
}

// Setting a file aside costs nothing, however large it is, and brings back the very same file.
bool Journal::replace_with_empty_file(const fs::path& path, const struct stat& status) {
  const fs::path aside = next_saved_path();
  if (status.st_nlink != 1 || status.st_uid != geteuid() || access(path.parent_path().c_str(), W_OK) != 0 ||
      link(path.c_str(), aside.c_str()) != 0)
    return false;
  append({.kind = Kind::removed, .path = path, .other = aside, .before = status});
  fs::remove(path);
  const Descriptor empty = open_to_append(path, O_EXCL);
  fchmod(empty.get(), status.st_mode & ALLPERMS);
  new_paths_.insert(path);
  return true;
}

void Journal::before_opening(const fs::path& path, int flags) {
  if (is_ignored(path)) return;
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    if ((flags & O_CREAT) == 0 || errno != ENOENT) return;
    if (!caches_.contains(path)) append({.kind = Kind::created, .path = path});
    new_paths_.insert(path);
    return;
  }
  const bool truncates = (flags & O_TRUNC) != 0;
  const bool fails = ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) || access(path.c_str(), W_OK) != 0;
  if (!S_ISREG(status.st_mode) || fails || ((flags & O_ACCMODE) == O_RDONLY && !truncates)) return;
  const bool only_appends = (flags & O_APPEND) != 0 && (flags & O_ACCMODE) == O_WRONLY && !truncates;
  Saved& saved = saved_of(path, status);
  if (saved >= (only_appends ? Saved::length : Saved::contents)) return;
  if (only_appends) {
    append({.kind = Kind::appended, .path = path, .before = status});
    saved = Saved::length;
  } else if (!truncates || !replace_with_empty_file(path, status)) {
    append({.kind = Kind::overwritten, .path = path, .other = save_copy(path, status), .before = status});
    saved = Saved::contents;
  }
}

void Journal::before_creating(const fs::path& path) {
  if (struct stat status{}; is_ignored(path) || lstat(path.c_str(), &status) == 0 || errno != ENOENT) return;
  forget_new_paths(path, false);
  if (!caches_.contains(path)) append({.kind = Kind::created, .path = path});
}

void Journal::before_removing(const fs::path& path) {
  struct stat status{};
  if (is_ignored(path) || lstat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    if (!caches_.contains(path)) append({.kind = Kind::removed_folder, .path = path, .before = status});
    return;
  }
  const Saved saved = saved_of(path, status);
  if (status.st_nlink == 1) saved_.erase({status.st_dev, status.st_ino});  // The inode's number may be used again.
  if (saved == Saved::is_new) return;
  fs::path aside = next_saved_path();
  if (linkat(AT_FDCWD, path.c_str(), AT_FDCWD, aside.c_str(), 0) != 0) {
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return;  // A socket or a pipe holds nothing.
    // A copy is a separate file, so undoing the earlier changes on it would miss the other links.
    if (status.st_nlink > 1 && saved != Saved::nothing)
      throw Error("it has other hard links, and is on another disk than STALLWATCH_HOME");
    aside = save_copy(path, status);
  }
  append({.kind = Kind::removed, .path = path, .other = aside, .before = status});
}

bool Journal::is_disposable(const fs::path& path) {
  struct stat status{};
  return is_ignored(path) || lstat(path.c_str(), &status) != 0 || saved_of(path, status) == Saved::is_new;
}

void Journal::before_moving(const fs::path& from, const fs::path& to) {
  struct stat status{};
  if (from == to || lstat(from.c_str(), &status) != 0) return;
  const bool is_new = is_disposable(from);
  before_removing(to);
  forget_new_paths(from, true);
  forget_new_paths(to, false);
  // Undoing tells a failed move by its source being there, which a new file's need not be: its removal has no record.
  if (is_new && !caches_.contains(to) && !is_ignored(to)) append({.kind = Kind::created, .path = to});
  const bool stays_in_a_cache = caches_.contains(from) && caches_.contains(to) && S_ISDIR(status.st_mode);
  if (!is_new && !stays_in_a_cache) append({.kind = Kind::moved, .path = from, .other = to, .before = status});
}

void Journal::before_changing_attributes(const fs::path& path) {
  struct stat status{};
  if (is_disposable(path) || lstat(path.c_str(), &status) != 0) return;
  append({.kind = Kind::attributes, .path = path, .before = status});
  saved_of(path, status) = std::max(saved_of(path, status), Saved::attributes);
}

}  // namespace stallwatch::undo
