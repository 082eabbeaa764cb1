#include "undo/rollback.hpp"

#include <algorithm>
#include <format>
#include <fstream>
#include <ranges>
#include <set>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "undo/records.hpp"

namespace stallwatch::undo {
namespace {

namespace fs = std::filesystem;

// The trial's processes die with the helper, which marks the journal several times as often as this.
constexpr std::int64_t kLastWriteAfterMarkNs = 30'000'000;

std::int64_t in_nanoseconds(const timespec& time) { return (time.tv_sec * 1'000'000'000) + time.tv_nsec; }

bool is_present(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

void restore_attributes(const fs::path& path, const struct stat& before) {
  struct stat now{};
  if (lstat(path.c_str(), &now) != 0) return;
  if (now.st_uid != before.st_uid || now.st_gid != before.st_gid)
    std::ignore = lchown(path.c_str(), before.st_uid, before.st_gid);
  if (!S_ISLNK(now.st_mode) && now.st_mode != before.st_mode) chmod(path.c_str(), before.st_mode & ALLPERMS);
  const std::array times{before.st_atim, before.st_mtim};
  if (in_nanoseconds(now.st_mtim) != in_nanoseconds(before.st_mtim))
    utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

// Writes only the parts that differ, since a dataset that is opened for writing is often only read.
void restore_contents(const fs::path& path, const fs::path& copy) {
  constexpr std::size_t kChunk = 1 << 20;
  const Descriptor saved = open_to_read(copy);
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!saved || !file) throw system_failure("cannot open it");
  const std::uintmax_t size = fs::file_size(copy);
  for (std::size_t at = 0; at < size; at += kChunk) {
    const std::string bytes = saved.read_at(at, kChunk);
    if (bytes != file.read_at(at, bytes.size()) &&
        pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(at)) != std::ssize(bytes))
      throw system_failure("cannot write it");
  }
  if (fs::file_size(path) != size) fs::resize_file(path, size);
  if (fsync(file.get()) != 0) throw system_failure("cannot write it");
}

class Undoer {
 public:
  Undoer(Rollback& result, std::optional<std::int64_t> ended_ns) : result_(result), ended_ns_(ended_ns) {}

  void undo(const Record& record) {
    using enum Record::Kind;
    const fs::path& path = record.path;
    if (record.kind == moved) return move_back(record);
    if (has_changed_since(path, record)) return keep_both(record);
    std::error_code is_not_empty;
    if (record.kind == created) fs::remove(path, is_not_empty);  // A folder may also hold a cache, or others' files.
    if (record.kind == removed_folder && !is_present(path)) fs::create_directory(path);
    if (record.kind == removed) put_back(record.other, path);
    if (record.kind == overwritten) restore_contents(path, record.other);
    if (record.kind == appended && is_present(path) && std::cmp_greater(fs::file_size(path), record.before.st_size))
      fs::resize_file(path, static_cast<std::uintmax_t>(record.before.st_size));
    if (record.kind != created) restore_attributes(path, record.before);
    touch(path);
  }

 private:
  void touch(const fs::path& path) {
    if (struct stat status{}; ended_ns_ && lstat(path.c_str(), &status) == 0)
      touched_.emplace(status.st_dev, status.st_ino);
  }

  [[nodiscard]] bool has_changed_since(const fs::path& path, const Record& record) const {
    struct stat status{};
    if (!ended_ns_ || lstat(path.c_str(), &status) != 0) return false;
    // A file in a folder that has been moved here keeps its old time, and so is older than anything the trial wrote.
    const bool is_older = status.st_ctim.tv_sec < record.written_s && status.st_ino != record.before.st_ino;
    return spared_.contains(path) || (!S_ISDIR(status.st_mode) && !touched_.contains({status.st_dev, status.st_ino}) &&
                                      (is_older || in_nanoseconds(status.st_ctim) > *ended_ns_));
  }

  static void put_back(const fs::path& saved, const fs::path& path) {
    if (!is_present(saved)) return;  // An earlier rollback has done it.
    fs::create_directories(path.parent_path());
    if (std::rename(saved.c_str(), path.c_str()) == 0) return;
    if (fs::is_symlink(saved) || fs::is_symlink(path)) fs::remove(path);
    fs::is_symlink(saved) ? fs::copy_symlink(saved, path) : restore_contents(path, saved);
  }

  void move_back(const Record& record) {
    if (!is_present(record.other)) return;
    if (has_changed_since(record.other, record) || has_changed_since(record.path, record)) {
      spared_.insert(record.other);
      return notify(record.other,
                    std::format("{} stays where a trial moved it from {}, since one of the two has changed",
                                record.other.string(), record.path.string()));
    }
    if (is_present(record.path)) return;  // The move failed.
    fs::rename(record.other, record.path);
    touch(record.path);
  }

  void keep_both(const Record& record) {
    using enum Record::Kind;
    const fs::path& path = record.path;
    spared_.insert(path);
    if (record.kind == created || record.kind == attributes || record.kind == removed_folder)
      return notify(path, std::format("{} has changed since a trial wrote it, so it stays", path.string()));
    if (record.kind == removed && !is_present(record.other)) return;
    fs::path original = path.native() + ".before-tune";
    for (int count = 2; is_present(original); ++count)
      original = std::format("{}.before-tune-{}", path.native(), count);
    if (record.kind == removed) {
      put_back(record.other, original);
    } else {
      restore_contents(original, record.kind == overwritten ? record.other : path);
      fs::resize_file(original, std::min<std::uintmax_t>(fs::file_size(original), record.before.st_size));
    }
    restore_attributes(original, record.before);
    result_.notices.push_back(std::format("{} has changed since a trial wrote it, so both are kept: the original is {}",
                                          path.string(), original.string()));
  }

  void notify(const fs::path& path, std::string text) {
    if (told_.insert(path).second) result_.notices.push_back(std::move(text));
  }

  Rollback& result_;
  std::optional<std::int64_t> ended_ns_;
  std::set<std::pair<dev_t, ino_t>> touched_;
  std::set<fs::path> spared_;
  std::set<fs::path> told_;
};

}  // namespace

Rollback roll_back(const fs::path& folder, Delay delay) {
  Rollback result;
  const Descriptor file(open((folder / kJournalFile).c_str(), O_RDWR | O_CLOEXEC));
  struct stat journal{};
  if (!file || fstat(file.get(), &journal) != 0) return result;
  Undoer undoer(result, delay == Delay::none ? std::nullopt
                                             : std::optional(in_nanoseconds(journal.st_mtim) + kLastWriteAfterMarkNs));
  const std::vector<Record> records = decode(file.read_at(0, static_cast<std::size_t>(journal.st_size)));
  for (const Record& record : records | std::views::reverse) {
    try {
      undoer.undo(record);
    } catch (const std::exception& error) {
      result.is_complete = false;
      result.notices.push_back(
          std::format("cannot restore {} ({}). What was saved stays in {}, and the next tune tries again",
                      record.path.string(), error.what(), folder.string()));
      return result;
    }
    ++result.undone;
    // Undoing a record twice is harmless only until an earlier one has been undone.
    if (ftruncate(file.get(), static_cast<off_t>(record.offset)) != 0)
      throw system_failure("cannot shorten the journal");
    const std::array times{journal.st_atim, journal.st_mtim};
    if (delay == Delay::unknown) futimens(file.get(), times.data());
  }
  fs::remove(folder / kJournalFile);
  fs::remove_all(folder / kSavedFolder);
  return result;
}

}  // namespace stallwatch::undo
