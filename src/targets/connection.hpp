// The connection to a run's machine, through the system's ssh or a local shell.
#pragma once

#include "base/child.hpp"
#include "base/error.hpp"
#include "targets/protocol.hpp"
#include "targets/remote_state.hpp"

namespace stallwatch::targets {

// Returns the command that runs `script` in bash on the machine, starting in the home folder.
std::vector<std::string> remote_command(const RemoteSpec& spec, const std::string& script, bool has_terminal = false);

// A failure of the connection or the remote machine. Unlike a local disk error, it may go away on a retry.
struct ConnectionError : Error {
  using Error::Error;
};

// A request-and-reply session with the agent. Any failure throws ConnectionError.
class Connection {
 public:
  explicit Connection(const RemoteState& remote);

  Json ask(const Json& request);

 private:
  [[noreturn]] void fail();

  Child agent_;
  std::int64_t timeout_s_;
};

}  // namespace stallwatch::targets
