#include "import/logs/import_logs.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "import/logs/finder.hpp"
#include "import/logs/log_run.hpp"
#include "runs/folder.hpp"
#include "runs/stopping.hpp"
#include "store/layout.hpp"

namespace stallwatch::logs {
namespace {

namespace fs = std::filesystem;

class LogImport {
 public:
  LogImport(const fs::path& home, const Import& import) : finder(import.paths), home_(home), import_(import) {}

  void update(bool is_last) {
    // A folder may hold a whole data set.
    if (const Nanos began = monotonic_now(); began >= search_at_ || is_last) {
      finder.search();
      search_at_ = began + (300 * (monotonic_now() - began));
    }
    finder.read(is_last, import_.progress);
    const auto sources = finder.sources();
    if (sources.empty()) return;
    if (!run_) begin();
    run_->write(sources);
  }

  void finish() {
    const auto remarks = finder.remarks();
    run_->finish(remarks);
    const auto labels = finder.sources() | std::views::transform(&Source::label) | std::ranges::to<std::vector>();
    if (labels.size() > 1)
      import_.warn("read " + join(labels, ", ") + "; the first that has a metric keeps its plain name");
    std::ranges::for_each(remarks, import_.warn);
    for (const std::string& refusal : finder.refusals | std::views::values) import_.warn("left out: " + refusal);
    for (const fs::path& other : finder.others())
      import_.warn("left out: " + other.string() + " is no log; a profile is imported by itself");
  }

  Finder finder;
  fs::path summary;  // empty until there is a point

 private:
  void begin() {
    const fs::path folder = create_run_folder(home_, name_for(import_));
    summary = summary_path(folder, "logs");
    run_.emplace(summary, RunStart{.name = folder.filename(),
                                   .command = {import_.paths.begin(), import_.paths.end()},
                                   .usd_per_hour = import_.usd_per_hour,
                                   .total_steps = import_.total_steps,
                                   .source = stallwatch::Source::log,
                                   .imported_at_unix_ns = read_clock(CLOCK_REALTIME)});
  }

  const fs::path& home_;
  const Import& import_;
  std::optional<LogRun> run_;
  Nanos search_at_ = 0;
};

}  // namespace

std::optional<fs::path> import_logs(const fs::path& home, const Import& import) {
  LogImport logs(home, import);
  const auto& refusals = logs.finder.refusals;
  const auto is_refused = [&](const fs::path& path) {
    constexpr std::uintmax_t kEnoughToTell = 64 << 10;
    return refusals.contains(path) || (fs::is_regular_file(path) && fs::file_size(path) > kEnoughToTell);
  };
  while (import.goes_on) {
    logs.update(false);
    const bool has_run = !logs.summary.empty();
    if (has_run ? asked_to_stop(logs.summary).has_value() : std::ranges::all_of(import.paths, is_refused)) break;
    if (!import.goes_on(logs.summary.parent_path())) break;
  }
  // The job may be in the middle of a line.
  logs.update(!import.goes_on);
  if (!logs.summary.empty()) {
    logs.finish();
    return logs.summary.parent_path();
  }
  if (!refusals.empty() && logs.finder.others().empty()) throw bad_input(refusals.begin()->second);
  if (import.goes_on) throw bad_input(import.paths.front().string() + " is no log, or has no rows yet");
  return std::nullopt;
}

}  // namespace stallwatch::logs
