#include <format>
#include <utility>

#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "import/importer.hpp"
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
  const auto folder = import_files(runs_home(), {.paths = {options.paths.begin(), options.paths.end()},
                                                 .name = options.name.value_or(""),
                                                 .warn = warn,
                                                 .progress = progress});
  line.wipe();
  if (!options.quiet) print_verdict(folder);
  return 0;
}

}  // namespace stallwatch::cli
