// The connection to a run's machine, through the system's ssh or a local shell.
#pragma once

#include "base/child.hpp"
#include "base/error.hpp"
#include "targets/books.hpp"
#include "targets/wire.hpp"

namespace stallwatch::targets {

// Returns the command that runs `script` in bash on the machine, starting in the home folder.
std::vector<std::string> command_there(const Intent& intent, const std::string& script, bool has_terminal = false);

// A failure of the connection or the remote machine. Unlike a local disk error, it may go away on a retry.
struct LinkError : Error {
  using Error::Error;
};

// A request-and-reply session with the agent. Any failure throws ConnectionError.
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
