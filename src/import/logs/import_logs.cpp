#include "import/logs/import_logs.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "base/text.hpp"
#include "events/clock.hpp"
#include "import/logs/log_run.hpp"
#include "runs/folder.hpp"
#include "runs/stop_request.hpp"
#include "store/layout.hpp"

namespace stallwatch::logs {
namespace {

namespace fs = std::filesystem;

bool may_be_meant(const fs::path& file, const Rejection& rejection, const Import& import) {
  constexpr std::array kHints{"log",    "metric", "loss",          "history", "progress",
                              "scalar", "stats",  "trainer_state", "smi",     "gpu"};
  if (std::ranges::contains(import.paths, file) || rejection.kind == Rejection::Kind::profile) return true;
  const std::string name = lowercase(file.filename().native());
  return (!name.ends_with(".json") && !name.ends_with(".txt")) ||
         std::ranges::any_of(kHints, [&](const char* hint) { return name.contains(hint); });
}

class LogImport {
 public:
  LogImport(const fs::path& home, const Import& import) : finder(import.paths), home_(home), import_(import) {}

  void update(bool is_last) {
    // A folder may hold a whole data set, so searching is limited to a 300th of the time.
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
    auto remarks = finder.remarks();
    for (const std::string& line : describe_rejections(finder.rejections(), import_))
      remarks.push_back("skipped: " + line);
    run_->finish(remarks);
    const auto labels = finder.sources() | std::views::transform(&Source::label) | std::ranges::to<std::vector>();
    if (labels.size() > 1)
      import_.warn("read " + join(labels, ", ") + "; where they share a metric, the later ones get a prefix");
    std::ranges::for_each(remarks, import_.warn);
  }

  Finder finder;
  fs::path summary;  // This is empty until a log has a point.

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

std::vector<std::string> describe_rejections(const Rejections& rejections, const Import& import) {
  constexpr std::size_t kMostLines = 8;
  std::vector<std::string> lines;
  std::int64_t more = 0;
  for (const auto& [file, rejection] : rejections) {
    if (!may_be_meant(file, rejection, import)) continue;
    if (lines.size() < kMostLines) {
      lines.push_back(std::format("{} {}", file.string(), rejection.reason));
    } else {
      ++more;
    }
  }
  if (more > 0) lines.push_back(format_count(more, "more file"));
  return lines;
}

std::expected<fs::path, Rejections> import_logs(const fs::path& home, const Import& import) {
  LogImport logs(home, import);
  const auto will_never_be_a_log = [&](const fs::path& path) {
    constexpr std::uintmax_t kEnoughToTell = 64 << 10;
    if (!fs::is_regular_file(path)) return false;
    const Rejections rejections = logs.finder.rejections();
    return fs::file_size(path) > kEnoughToTell ||
           (rejections.contains(path) && rejections.at(path).kind == Rejection::Kind::permanent);
  };
  while (import.keep_following) {
    logs.update(false);
    const bool has_run = !logs.summary.empty();
    if (has_run ? asked_to_stop(logs.summary).has_value() : std::ranges::all_of(import.paths, will_never_be_a_log))
      break;
    if (!import.keep_following(logs.summary.parent_path())) break;
  }
  // A job that was being followed may be in the middle of a line.
  logs.update(!import.keep_following);
  if (logs.summary.empty()) return std::unexpected(logs.finder.rejections());
  logs.finish();
  return logs.summary.parent_path();
}

}  // namespace stallwatch::logs
