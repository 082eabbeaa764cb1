// Finds the files that a job has written on its machine. It only reads, and skips files that vanish meanwhile.
#pragma once

#include <sys/stat.h>

#include <set>
#include <vector>

#include "events/clock.hpp"
#include "targets/agent/remote_layout.hpp"

namespace stallwatch::targets {

inline Nanos nanos_of(const timespec& time) { return (time.tv_sec * kSecond) + time.tv_nsec; }

// A regular file, or an unreadable folder, which is listed so that fetching it reports an error.
struct FoundFile {
  std::string name;    // The path relative to the results folder.
  std::string source;  // The absolute path on the remote machine.
  std::int64_t size = 0;
  Nanos changed_at_ns = 0;
};

// Collects files. Each folder is entered once, so the first call that reaches a file names it. "Written" means modified
// since the job started, and excludes caches.
class FileSearch {
 public:
  // A symlink to a folder is followed only if `follows_links` is set or a pattern names it.
  FileSearch(const RemoteLayout& layout, bool follows_links);

  // Adds every match, including caches and files that the job did not write.
  void add_matches(const std::string& pattern);
  void add_written_in_work();
  // Adds the files written beside the job's folder, as `_parent/...`.
  void add_written_in_parent();
  // Adds the files written elsewhere on the volume, as `_volume/...`.
  void add_written_on_volume();
  // Adds the files written on the container disk, as `_disk/...`. There are none after the container has restarted.
  void add_written_on_disk();
  // Adds the copies that save_to_volume made, unless their originals were found.
  void add_saved();

  std::vector<FoundFile> files;

 private:
  struct Rules {
    bool is_written_only = true;
    bool follows_links = false;
  };

  void visit(const std::filesystem::path& source, const std::filesystem::path& name, Rules rules, bool is_named);
  void visit_entries(const std::filesystem::path& folder, const std::filesystem::path& name, Rules rules);

  const RemoteLayout& layout_;
  bool follows_links_;
  Nanos started_at_ns_ = 0;
  std::set<std::string> visited_;
};

}  // namespace stallwatch::targets
