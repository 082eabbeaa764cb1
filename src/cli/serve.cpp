#include <format>
#include <ranges>

#include "analysis/analyze.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "net/http.hpp"
#include "runs/followed_run.hpp"
#include "runs/remote.hpp"
#include "runs/stop_request.hpp"
#include "view/prometheus.hpp"

namespace stallwatch::cli {
namespace {

// The live runs that `serve` exports. It keeps each run open between scrapes, so that only new data is read.
class Fleet {
 public:
  std::string describe() {
    std::map<std::string, FollowedRun> live;
    FleetView view;
    std::error_code has_no_runs;
    for (const auto& entry : std::filesystem::directory_iterator(runs_home(), has_no_runs)) {
      const auto location = entry.path().filename().native().starts_with('.') ? std::nullopt : run_in(entry);
      if (!location || !(is_live(*location) || read_machine(entry).value_or(Machine{.is_settled = true}).is_billing()))
        continue;
      if (view.runs.size() == kMostServedRuns) {
        ++view.left_out;
        continue;
      }
      try {
        live.insert(followed_.extract(location->name));
        view.runs.push_back(read(live.try_emplace(location->name, *location).first->second));
      } catch (const std::exception&) {
        ++view.left_out;
      }
    }
    followed_ = std::move(live);
    return render_prometheus(view);
  }

 private:
  static ServedRun read(FollowedRun& followed) {
    constexpr Nanos kRecent = 60 * kSecond;
    followed.poll();
    while (followed.read_figures()) {
    }
    Run run = followed.run();
    return {.whole = analyze(run), .recent = analyze_last(std::move(run), kRecent)};
  }

  std::map<std::string, FollowedRun> followed_;
};

}  // namespace

int serve(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  std::string host = colon == std::string::npos ? "" : address.substr(0, colon);
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  if (host.empty()) host = "127.0.0.1";
  const auto port = parse_integer(address.substr(colon + 1));
  if (port < 0 || port > 65535)
    throw bad_input(std::format("--listen expects PORT or HOST:PORT, such as 0.0.0.0:9464, not '{}'", address));
  Fleet fleet;
  net::serve(host, static_cast<int>(*port),
             {.path = "/metrics",
              .type = "text/plain; version=0.0.4; charset=utf-8",
              .make = [&] { return fleet.describe(); }},
             [&](int bound) {
               tell(std::format("serving http://{}:{}/metrics", host.contains(':') ? '[' + host + ']' : host, bound));
             });
  return 0;
}

}  // namespace stallwatch::cli
