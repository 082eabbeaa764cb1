#include <unistd.h>

#include <cstdio>
#include <format>
#include <utility>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "import/importer.hpp"
#include "runs/folder.hpp"
#include "view/terminal.hpp"

namespace stallwatch::cli {

int import_run(const ImportOptions& options) {
  constexpr std::size_t kBytesEachUpdate = 32 << 20;
  if (options.name) check_run_name(*options.name);
  std::size_t shown = 0;
  const auto wipe = [&] {
    if (std::exchange(shown, 0) > 0) std::fputs("\r\x1b[K", stderr);
  };
  const auto progress = [&](const std::filesystem::path& file, std::size_t bytes) {
    if (bytes / kBytesEachUpdate == shown || isatty(STDERR_FILENO) == 0) return;
    wipe();
    shown = bytes / kBytesEachUpdate;
    if (shown > 0)
      std::fputs(std::format("{} MiB read of {}", bytes >> 20, fit(file.filename().native(), 50)).c_str(), stderr);
  };
  const auto warn = [&](const std::string& message) {
    wipe();
    tell(message);
  };
  const auto folder = import_files(runs_home(), {.paths = {options.paths.begin(), options.paths.end()},
                                                 .name = options.name.value_or(""),
                                                 .warn = warn,
                                                 .progress = progress});
  wipe();
  if (!options.quiet) print_verdict(folder);
  return 0;
}

}  // namespace stallwatch::cli
