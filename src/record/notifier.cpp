#include "record/notifier.hpp"

#include <cstdlib>
#include <format>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "net/http.hpp"
#include "system/machine.hpp"

namespace stallwatch {
namespace {

constexpr Nanos kPatience = 10 * kSecond;

// Returns the error, or an empty string.
std::string deliver(const std::string& whom, const std::string& run, const Alarm& alarm) {
  const std::string event = alarm.kind == Alarm::Kind::stop    ? "stop"
                            : alarm.kind == Alarm::Kind::alert ? "alert"
                                                               : "warning";
  const std::string text =
      std::format("{} on {}: {}{}", run, host_name(), event == "stop" ? "stopped: " : "", alarm.text);
  if (net::is_url(whom)) {
    const net::Reply reply = net::send({.method = "POST",
                                        .url = whom,
                                        .json = net::json_object({{"event", event}, {"run", run}, {"text", text}}),
                                        .timeout_s = kPatience / kSecond});
    return reply.is_success() ? "" : reply.describe();
  }
  setenv("STALLWATCH_EVENT", event.c_str(), 1);
  setenv("STALLWATCH_RUN_NAME", run.c_str(), 1);
  setenv("STALLWATCH_TEXT", text.c_str(), 1);
  const Outcome outcome = run_program({"sh", "-c", whom}, text + '\n', kPatience / kSecond);
  return outcome.status == 0 ? "" : std::format("exit status {}", outcome.status);
}

}  // namespace

void Notifier::tell(const Alarm& alarm) {
  constexpr std::size_t kMostAtOnce = 8;
  if (whom_.empty()) return;
  while (!messengers_.empty() && (messengers_.size() >= kMostAtOnce || messengers_.front().line().wait(0))) {
    messengers_.front().finish(kMillisecond);
    messengers_.pop_front();
  }
  try {
    messengers_.emplace_back("sw-notify", [&](const Line& line) {
      close_descriptors_except({STDERR_FILENO, line.descriptor()});
      if (const std::string fault = deliver(whom_, run_, alarm); !fault.empty()) warn_("--notify failed: " + fault);
      return 0;
    });
  } catch (const Error& error) {
    warn_(std::string("--notify failed: ") + error.what());
  }
}

void Notifier::finish() {
  const Nanos deadline = monotonic_now() + kPatience;
  for (Companion& messenger : messengers_) messenger.finish(std::max(deadline - monotonic_now(), kMillisecond));
  messengers_.clear();
}

}  // namespace stallwatch
