#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "record/watcher.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {

int watch(const WatchOptions& options) {
  const auto pid = parse_integer(options.pid);
  if (pid <= 0 || pid > INT32_MAX)
    throw bad_input(std::format("invalid process id '{}'. `stallwatch ps` lists the processes", options.pid));
  if (options.name) check_run_name(*options.name);
  const Watch watch{.pid = static_cast<int>(pid.value_or(0)),
                    .name = options.name.value_or(""),
                    .usd_per_hour = options.price.transform(parse_price),
                    .duration = options.duration.transform(parse_duration),
                    .began = [&](const std::filesystem::path& folder) {
                      if (!options.quiet)
                        tell(std::format("watching {} as {}; Ctrl-C stops recording and leaves the job running",
                                         options.pid, folder.filename().native()));
                    }};
  if (watch.duration == 0) throw bad_input("--for must be a positive duration, such as 30s");
  const auto folder = watch_process(watch);
  if (!options.quiet) print_verdict(folder);
  return 0;
}

}  // namespace stallwatch::cli
