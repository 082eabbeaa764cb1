#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "record/watcher.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {

int watch(const WatchOptions& options) {
  const auto pid = parse_integer(options.pid);
  if (pid <= 0 || pid > INT32_MAX)
    throw bad_input(std::format("watch takes a process id, not '{}'; `stallwatch ps` lists them", options.pid));
  if (options.name) check_run_name(*options.name);
  const Watch watch{.pid = static_cast<int>(pid.value_or(0)),
                    .name = options.name.value_or(""),
                    .usd_per_hour = options.price.transform(parse_price),
                    .duration = options.duration.transform(parse_duration),
                    .began = [&](const std::filesystem::path& folder) {
                      if (!options.quiet)
                        tell(std::format("watching {} as {}; Ctrl-C ends the watch, not the job", options.pid,
                                         folder.filename().native()));
                    }};
  if (watch.duration == 0) throw bad_input("--for takes a duration above zero, such as 30s");
  const auto folder = watch_process(watch);
  if (!options.quiet) print_verdict(folder);
  return 0;
}

}  // namespace stallwatch::cli
