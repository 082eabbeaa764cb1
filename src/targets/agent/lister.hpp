// Finds a job's results, from inside its folder.
#pragma once

#include <sys/stat.h>

#include <map>
#include <set>

#include "targets/agent/site.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

inline Nanos nanos_of(const timespec& time) { return (time.tv_sec * kSecond) + time.tv_nsec; }

class Lister {
 public:
  Json list(const Site& site, const Json& request);

 private:
  void visit(const std::filesystem::path& path, bool is_named);
  void visit_volume(const Site& site);

  std::map<std::string, Nanos> told_;
  std::set<std::pair<dev_t, ino_t>> folders_;  // visited in this list
  Json files_;
  Nanos since_ = 0;
  bool takes_all_ = false;
  bool follows_links_ = false;
};

}  // namespace stallwatch::targets
