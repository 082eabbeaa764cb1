#include "targets/agent/batch.hpp"

#include <sys/wait.h>

#include <csignal>
#include <format>
#include <random>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runs/open.hpp"
#include "targets/agent/script.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {
namespace {

constexpr const char* kPadFile = "pad";

Json read_request(const RemoteLayout& layout, const std::string& digits) {
  std::string bytes = open_to_read(layout.folder / kPadFile).read_at(0, digits.size() / 2);
  for (std::size_t at = 0; at < bytes.size(); ++at)
    bytes[at] = static_cast<char>(bytes[at] ^ parse_integer(digits.substr(2 * at, 2), 16).value_or(0));
  Json request = Json::from_cbor(bytes, true, false);
  if (!request.is_object())
    throw Error("this run has ended and its environment was deleted. Start it again with `stallwatch run`");
  return request;
}

// Slurm sends the signal of `--signal=B:` only to this process, so each signal is forwarded to the script.
int wait_and_pass_signals(const RemoteLayout& layout, int script, const sigset_t& signals) {
  int status = 1 << 8;
  while (script > 0 && waitpid(script, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal == SIGTERM) close(open((layout.folder / "terminated").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (signal > 0 && signal != SIGCHLD) kill(script, signal);
  }
  return shell_status(status);
}

// srun returns its tasks' highest status, which is that of the SIGTERM it sent to the healthy ones. This recovers the
// status of the task that failed.
int status_of_failed_node(const RemoteLayout& layout, int status) {
  if (status != 128 + SIGTERM || layout.has("terminated")) return status;
  const auto location = run_in(layout.record());
  const auto ending = location ? open_run(*location).ending : std::nullopt;
  if (!ending || !ending->stop_reason.empty() || ending->exit_code == 0) return status;
  return static_cast<int>(ending->signal ? 128 + *ending->signal : ending->exit_code.value_or(status));
}

}  // namespace

std::vector<std::string> prepare_batch(const RemoteLayout& layout, const Json& request) {
  constexpr std::size_t kLongestArgument = 1 << 16;
  std::string bytes;
  Json::to_cbor(request, bytes);
  std::random_device random;
  std::string pad;
  std::vector<std::string> words{layout.folder / "batch.sh", ""};
  for (const char byte : bytes) {
    pad += static_cast<char>(random());
    if (words.back().size() == kLongestArgument) words.emplace_back();
    words.back() += std::format("{:02x}", static_cast<unsigned char>(byte ^ pad.back()));
  }
  replace_file(layout.folder / kPadFile, pad);
  replace_file(words.front(),
               std::format("#!/bin/bash\nexec {} \"$@\"\n",
                           quote_for_shell({layout.folder / "tool/bin/stallwatch", "batch", layout.folder})));
  return words;
}

int run_batch(const RemoteLayout& layout, const std::vector<std::string>& arguments) {
  const Json request = read_request(layout, join(arguments, ""));
  for (const char* of_an_earlier_attempt : {"ended", "terminated"})
    unlink((layout.folder / of_an_earlier_attempt).c_str());
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const Script script(layout, request);
  int status = wait_and_pass_signals(layout, script.pid(), signals);
  try {
    status = status_of_failed_node(layout, status);
    script.finish(status);
  } catch (const std::exception&) {
    return status;  // If the status cannot be saved, Slurm still has it.
  }
  return status;
}

void remove_pad(const RemoteLayout& layout) { unlink((layout.folder / kPadFile).c_str()); }

}  // namespace stallwatch::targets
