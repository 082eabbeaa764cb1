// Lists the job's files for the supervisor.
#pragma once

#include <deque>
#include <map>

#include "targets/agent/file_search.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {

// A reply's `files` holds rows of name, size, modification time and source. If it has `more`, next_page returns the
// rest.
class Lister {
 public:
  // Unless the request says `all`, lists a file once per change, after it has been unmodified for two seconds.
  Json list(const RemoteLayout& layout, const Json& request);
  Json next_page();

 private:
  std::map<std::string, Nanos> listed_;
  std::deque<FoundFile> pending_;
};

}  // namespace stallwatch::targets
