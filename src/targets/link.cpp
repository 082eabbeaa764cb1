#include "targets/link.hpp"

#include <format>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

// A login shell provides the user's modules and paths. A pod's job gets its image's environment instead.
std::string agent_script(const Books& books) {
  const std::string& folder = books.intent.folder;
  std::string agent = "exec " + quote_for_shell({folder + "/tool/bin/stallwatch", "agent", folder});
  if (books.machine.is_rented() || books.intent.address.empty()) return agent;
  return "exec " + quote_for_shell({"bash", "-lc", "cd; " + agent});
}

}  // namespace

std::vector<std::string> command_there(const Intent& intent, const std::string& script, bool has_terminal) {
  std::vector<std::string> shell{"bash", "-c", "cd; " + script};
  if (intent.address.empty()) return shell;
  std::vector<std::string> command = intent.ssh;
  command.insert(command.end(), {has_terminal ? "-t" : "-T", "-oRemoteCommand=none", "-oServerAliveInterval=15",
                                 std::format("-oConnectTimeout={}", intent.timeout_s)});
  if (!has_terminal) command.insert(command.end(), {"-oBatchMode=yes", "-oClearAllForwardings=yes"});
  command.insert(command.end(), intent.address.begin(), intent.address.end());
  command.push_back(quote_for_shell(shell));
  return command;
}

Link::Link(const Books& books)
    : agent_(command_there(books.intent, agent_script(books))), patience_s_(2 * books.intent.timeout_s) {
  constexpr std::size_t kLongestBanner = 1 << 20;
  for (std::string heard; !heard.ends_with(kGreeting);) {
    const std::string more = agent_.read(4096, patience_s_);
    if (more.empty() || heard.size() > kLongestBanner) fail();
    heard += more;
  }
}

void Link::fail() {
  agent_.finish();
  const std::string complaint = agent_.complaint();
  throw LinkError("connection failed: " + (complaint.empty() ? "the machine does not respond" : complaint));
}

Json Link::ask(const Json& request) {
  if (!agent_.write(encode(request), patience_s_)) fail();
  Json answer = decode([&](std::size_t most) { return agent_.read(most, patience_s_); });
  if (!answer.is_object()) fail();
  if (answer.contains("error")) throw LinkError("remote error: " + answer["error"].get<std::string>());
  return answer;
}

}  // namespace stallwatch::targets
