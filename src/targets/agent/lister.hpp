// Answers the steward's requests for the job's files.
#pragma once

#include <deque>
#include <map>

#include "targets/agent/written.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// An answer's `files` are rows of name, size, time of change and source. If it has `more`, next_page gives the rest.
class Lister {
 public:
  // Unless the request says `all`, a file is listed once for each change, after it has been left alone for a moment.
  Json list(const Site& site, const Json& request);
  Json next_page();

 private:
  std::map<std::string, Nanos> told_;
  std::deque<FoundFile> untold_;
};

}  // namespace stallwatch::targets
