#include "targets/connection.hpp"

#include <format>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

// A login shell provides the user's modules and paths. A pod's job gets its image's environment instead.
std::string agent_script(const RemoteState& remote) {
  const std::string& folder = remote.spec.folder;
  std::string agent = "exec " + quote_for_shell({folder + "/tool/bin/stallwatch", "agent", folder});
  if (remote.machine.is_rented() || remote.spec.address.empty()) return agent;
  return "exec " + quote_for_shell({"bash", "-lc", "cd; " + agent});
}

}  // namespace

std::vector<std::string> remote_command(const RemoteSpec& spec, const std::string& script, bool has_terminal) {
  std::vector<std::string> shell{"bash", "-c", "cd; " + script};
  if (spec.address.empty()) return shell;
  std::vector<std::string> command = spec.ssh;
  command.insert(command.end(), {has_terminal ? "-t" : "-T", "-oRemoteCommand=none", "-oServerAliveInterval=15",
                                 std::format("-oConnectTimeout={}", spec.timeout_s)});
  if (!has_terminal) command.insert(command.end(), {"-oBatchMode=yes", "-oClearAllForwardings=yes"});
  command.insert(command.end(), spec.address.begin(), spec.address.end());
  command.push_back(quote_for_shell(shell));
  return command;
}

Connection::Connection(const RemoteState& remote)
    : agent_(remote_command(remote.spec, agent_script(remote))), timeout_s_(2 * remote.spec.timeout_s) {
  constexpr std::size_t kLongestBanner = 1 << 20;
  for (std::string heard; !heard.ends_with(kGreeting);) {
    const std::string more = agent_.read(4096, timeout_s_);
    if (more.empty() || heard.size() > kLongestBanner) fail();
    heard += more;
  }
}

void Connection::fail() {
  agent_.finish();
  const std::string error_output = agent_.error_output();
  throw ConnectionError("connection failed: " + (error_output.empty() ? "the machine does not respond" : error_output));
}

Json Connection::ask(const Json& request) {
  if (!agent_.write(encode(request), timeout_s_)) fail();
  Json answer = decode([&](std::size_t most) { return agent_.read(most, timeout_s_); });
  if (!answer.is_object()) fail();
  if (answer.contains("error")) throw ConnectionError("remote error: " + answer["error"].get<std::string>());
  return answer;
}

}  // namespace stallwatch::targets
