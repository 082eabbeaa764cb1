// Finds the files that a job has written on its machine. It only reads, and passes over what vanishes.
#pragma once

#include <sys/stat.h>

#include <set>
#include <vector>

#include "events/clock.hpp"
#include "targets/agent/site.hpp"

namespace stallwatch::targets {

inline Nanos nanos_of(const timespec& time) { return (time.tv_sec * kSecond) + time.tv_nsec; }

// A regular file, or a folder that cannot be read, so that fetching it fails aloud.
struct FoundFile {
  std::string name;    // in the results folder
  std::string source;  // its full path on the machine
  std::int64_t size = 0;
  Nanos changed_at_ns = 0;
};

// Each folder is entered once, so a file has the name of the first call that reaches it. "Written" means changed since
// the job started, and leaves caches out.
class FileSearch {
 public:
  // A link to a folder is followed only if `follows_links`, or if a pattern names it.
  FileSearch(const Site& site, bool follows_links);

  // Whoever wrote them, caches included.
  void add_matches(const std::string& pattern);
  void add_written_in_work();
  // Beside the job's folder, as `_parent/...`.
  void add_written_in_parent();
  // As `_volume/...`.
  void add_written_on_volume();
  // On the container's disk, as `_disk/...`. There is none once the container has been started again.
  void add_written_on_disk();
  // The copies that save_to_volume made, unless their originals have been found.
  void add_saved();

  std::vector<FoundFile> files;

 private:
  struct Rules {
    bool is_written_only = true;
    bool follows_links = false;
  };

  void visit(const std::filesystem::path& source, const std::filesystem::path& name, Rules rules, bool is_named);
  void visit_entries(const std::filesystem::path& folder, const std::filesystem::path& name, Rules rules);

  const Site& site_;
  bool follows_links_;
  Nanos started_at_ns_ = 0;
  std::set<std::string> visited_;
};

}  // namespace stallwatch::targets
