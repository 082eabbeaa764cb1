// The way to a run's machine: the system's ssh, or a shell here.
#pragma once

#include "base/child.hpp"
#include "base/error.hpp"
#include "targets/books.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// The command that has bash run `script` there, from the home folder.
std::vector<std::string> command_there(const Intent& intent, const std::string& script, bool has_terminal = false);

// A failure of the link or of the machine, which trying again may mend, unlike one of this machine's disk.
struct LinkError : Error {
  using Error::Error;
};

// A conversation with the agent. Whatever breaks it throws LinkError.
class Link {
 public:
  explicit Link(const Books& books);

  Json ask(const Json& request);

 private:
  [[noreturn]] void fail();

  Child agent_;
  std::int64_t patience_s_;
};

}  // namespace stallwatch::targets
