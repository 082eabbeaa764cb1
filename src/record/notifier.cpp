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

constexpr Nanos kDeliveryTimeout = 10 * kSecond;

// Returns the error, or an empty string.
std::string deliver(const std::string& destination, const std::string& run, const Alarm& alarm) {
  const std::string event = alarm.kind == Alarm::Kind::stop    ? "stop"
                            : alarm.kind == Alarm::Kind::alert ? "alert"
                                                               : "warning";
  const std::string text =
      std::format("{} on {}: {}{}", run, host_name(), event == "stop" ? "stopped: " : "", alarm.text);
  if (net::is_url(destination)) {
    const net::Reply reply = net::send({.method = "POST",
                                        .url = destination,
                                        .json = net::json_object({{"event", event}, {"run", run}, {"text", text}}),
                                        .timeout_s = kDeliveryTimeout / kSecond});
    return reply.is_success() ? "" : reply.describe();
  }
  setenv("STALLWATCH_EVENT", event.c_str(), 1);
  setenv("STALLWATCH_RUN_NAME", run.c_str(), 1);
  setenv("STALLWATCH_TEXT", text.c_str(), 1);
  const Outcome outcome = run_program({"sh", "-c", destination}, text + '\n', kDeliveryTimeout / kSecond);
  return outcome.status == 0 ? "" : std::format("exit status {}", outcome.status);
}

}  // namespace

void Notifier::notify(const Alarm& alarm) {
  constexpr std::size_t kMostAtOnce = 8;
  if (destination_.empty()) return;
  while (!senders_.empty() && (senders_.size() >= kMostAtOnce || senders_.front().ipc().wait(0))) {
    senders_.front().finish(kMillisecond);
    senders_.pop_front();
  }
  try {
    senders_.emplace_back("sw-notify", [&](const IpcSocket& ipc) {
      close_descriptors_except({STDERR_FILENO, ipc.descriptor()});
      if (const std::string fault = deliver(destination_, run_, alarm); !fault.empty())
        warn_("--notify failed: " + fault);
      return 0;
    });
  } catch (const Error& error) {
    warn_(std::string("--notify failed: ") + error.what());
  }
}

void Notifier::finish() {
  const Nanos deadline = monotonic_now() + kDeliveryTimeout;
  for (HelperProcess& sender : senders_) sender.finish(std::max(deadline - monotonic_now(), kMillisecond));
  senders_.clear();
}

}  // namespace stallwatch
