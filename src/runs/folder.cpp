#include "runs/folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <format>
#include <map>
#include <ranges>

#include "base/descriptor.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() <= 200 && !name.contains('/') && !name.starts_with('.') &&
         !name.starts_with('-') && printable(name) == name;
}

std::string numbered(const std::string& name, int number) {
  return number == 1 ? name : std::format("{}-{}", name, number);
}

RunLocation run_at(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) {
    if (auto run = run_in(path)) return *run;
    throw bad_input(path.string() + " is not a stallwatch run: it holds no readable .summary file");
  }
  if (!fs::exists(path, unreadable)) throw bad_input("no such run: " + path.string());
  return {.name = fs::absolute(path).parent_path().filename(), .summaries = {path}};
}

}  // namespace

fs::path runs_home() {
  if (const fs::path home = environment_variable("STALLWATCH_HOME"); !home.empty()) return fs::absolute(home);
  if (const fs::path data = environment_variable("XDG_DATA_HOME"); data.is_absolute()) return data / "stallwatch";
  if (const fs::path home = environment_variable("HOME"); !home.empty()) return home / ".local/share/stallwatch";
  throw Error("cannot choose a runs folder, because HOME is not set. Set STALLWATCH_HOME");
}

void check_run_name(const std::string& name) {
  if (is_plain_name(name)) return;
  throw bad_input(std::format(
      "invalid run name '{}'. Use 1 to 200 bytes with no '/' or control character, not starting with '.' or '-'",
      name));
}

fs::path create_run_folder(const fs::path& home, const std::string& name) {
  check_run_name(name);
  std::error_code error;
  fs::create_directories(home.parent_path(), error);
  if (mkdir(home.c_str(), 0700) != 0 && errno != EEXIST) throw system_failure("cannot create " + home.string());
  for (int attempt = 1;; ++attempt) {
    fs::path folder = home / numbered(name, attempt);
    if (mkdir(folder.c_str(), 0700) == 0) return folder;
    if (errno != EEXIST) throw system_failure("cannot create " + folder.string());
  }
}

std::optional<RunLocation> last_run_with_name(const fs::path& home, const std::string& name) {
  std::optional<RunLocation> last;
  for (int number = 2; const auto next = run_in(home / numbered(name, number)); ++number) last = next;
  return last;
}

fs::path claim_summary(const fs::path& folder, const std::string& host) {
  for (int attempt = 1;; ++attempt) {
    fs::path path = summary_path(folder, numbered(host, attempt));
    if (Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) return path;
    if (errno != EEXIST) throw system_failure("cannot write " + path.string());
  }
}

std::optional<RunLocation> run_in(const fs::path& folder) {
  auto summaries = summaries_in(folder);
  if (summaries.empty() && access((folder / kPlanFile).c_str(), R_OK) == 0) summaries = {folder / kPlanFile};
  if (summaries.empty()) return std::nullopt;
  if (summaries.size() > 1) {
    std::map<fs::path, std::int64_t> attempts;
    for (const fs::path& summary : summaries) attempts[summary] = read_start(summary).value_or(RunStart{}).attempt;
    std::ranges::stable_sort(summaries, {}, [&](const fs::path& summary) { return attempts[summary]; });
  }
  return RunLocation{.name = fs::absolute(summaries.front()).lexically_normal().parent_path().filename(),
                     .summaries = summaries};
}

RunStart start_of(const RunLocation& run) {
  const auto planned = read_start(run.folder() / kPlanFile);
  return planned ? *planned : read_start(run.summaries.front()).value_or(RunStart{});
}

std::int64_t date_of(const RunLocation& run) {
  const RunStart start = start_of(run);
  return start.imported_at_unix_ns.value_or(start.started_at_unix_ns);
}

std::vector<RunLocation> list_runs(const fs::path& home) {
  std::vector<std::pair<std::int64_t, RunLocation>> dated;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(home, unreadable)) {
    if (auto run = entry.path().filename().native().starts_with('.') ? std::nullopt : run_in(entry.path())) {
      dated.emplace_back(date_of(*run), *run);
    }
  }
  std::ranges::sort(dated, {}, [](const auto& run) { return std::tie(run.first, run.second.name); });
  return dated | std::views::values | std::ranges::to<std::vector>();
}

RunLocation find_run(const fs::path& home, const std::string& wanted) {
  if (!wanted.empty()) {
    if (!is_plain_name(wanted)) return run_at(wanted);
    if (auto run = run_in(home / wanted)) return *run;
    if (auto run = run_in(wanted)) return *run;
  }
  auto runs = list_runs(home);
  if (wanted.empty()) {
    if (!runs.empty()) return runs.back();
    throw bad_input("no runs in " + home.string() + " yet. Record one with: stallwatch run -- python script.py");
  }
  std::erase_if(runs, [&](const RunLocation& run) { return !run.name.starts_with(wanted); });
  if (runs.size() == 1) return runs.front();
  if (runs.size() > 1) {
    throw bad_input(std::format("'{}' matches {} runs, such as {} and {}. Type more of the name", wanted, runs.size(),
                                runs.front().name, runs.back().name));
  }
  if (std::error_code unreadable; fs::exists(wanted, unreadable)) return run_at(wanted);
  throw bad_input(std::format("no run is named '{}'. `stallwatch ls` lists the runs", wanted));
}

}  // namespace stallwatch
