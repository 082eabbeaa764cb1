#include <format>
#include <utility>

#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "import/importer.hpp"
#include "record/interruptions.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {

int import_run(const ImportOptions& options) {
  constexpr std::size_t kBytesEachUpdate = 32 << 20;
  if (options.name) check_run_name(*options.name);
  std::size_t shown = 0;
  Progress line;
  const auto progress = [&](const std::filesystem::path& file, std::size_t bytes) {
    if (std::exchange(shown, bytes / kBytesEachUpdate) < bytes / kBytesEachUpdate)
      line.show(std::format("{} MiB read of {}", bytes >> 20, file.filename().native()));
  };
  const auto warn = [&](const std::string& message) {
    line.wipe();
    tell(message);
  };
  Import import{.paths = {options.paths.begin(), options.paths.end()},
                .name = options.name.value_or(""),
                .usd_per_hour = options.price.transform(parse_price),
                .total_steps = options.total_steps.transform(parse_steps),
                .warn = warn,
                .progress = progress};
  std::optional<std::filesystem::path> announced;
  if (options.follows) {
    import.keep_following = [&, interruptions = Interruptions()](const std::filesystem::path& folder) {
      if (std::exchange(announced, folder) != folder && !options.quiet)
        warn(folder.empty()
                 ? "waiting for a log with at least one row"
                 : std::format(
                       "following as run {}; watch it with `stallwatch top`. Ctrl-C stops the import, not the job",
                       folder.filename().native()));
      return !interruptions.wait_for(400 * kMillisecond);
    };
  }
  const auto folder = import_files(runs_home(), import);
  line.wipe();
  if (!options.quiet) print_verdict(folder);
  return 0;
}

}  // namespace stallwatch::cli
