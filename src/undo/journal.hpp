// Saves what is needed to undo each change to a file, just before the change is made.
#pragma once

#include <map>
#include <set>

#include "base/descriptor.hpp"
#include "undo/caches.hpp"
#include "undo/records.hpp"

namespace stallwatch::undo {

// Paths must be absolute and resolved. A change may still fail after its call here, which undoing allows for. Each call
// throws if it cannot save what it needs, and the change must then not be made.
class Journal {
 public:
  explicit Journal(const std::filesystem::path& folder);

  // `flags` are those of open(2).
  void before_opening(const std::filesystem::path& path, int flags);
  // This is for a folder, a link or a special file.
  void before_creating(const std::filesystem::path& path);
  void before_removing(const std::filesystem::path& path);
  void before_moving(const std::filesystem::path& from, const std::filesystem::path& to);
  void before_changing_attributes(const std::filesystem::path& path);
  // Whether the trial made this file.
  bool is_disposable(const std::filesystem::path& path);

  // Notes that the trial is still running, which tells a later recovery whose changes a file holds.
  void mark_alive() const;

 private:
  // Each level also covers those before it.
  enum class Saved : std::uint8_t { nothing, attributes, length, contents, is_new };

  Saved& saved_of(const std::filesystem::path& path, const struct stat& status);
  void forget_new_paths(const std::filesystem::path& folder, bool keeps_their_files);
  std::filesystem::path save_copy(const std::filesystem::path& path, const struct stat& status);
  bool replace_with_empty_file(const std::filesystem::path& path, const struct stat& status);
  std::filesystem::path next_saved_path();
  [[nodiscard]] bool is_ignored(const std::filesystem::path& path) const;
  void append(Record record);

  std::filesystem::path folder_;
  Descriptor file_;
  Caches caches_;
  std::set<std::filesystem::path> new_paths_;  // These were about to be created, so their inodes are not known yet.
  std::map<std::pair<dev_t, ino_t>, Saved> saved_;
  std::int64_t saved_files_ = 0;
};

}  // namespace stallwatch::undo
