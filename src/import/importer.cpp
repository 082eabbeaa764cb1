#include "import/importer.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/logs/import_logs.hpp"
#include "import/profile_run.hpp"
#include "import/trace_run.hpp"
#include "runs/folder.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

bool is_named_as_json(const fs::path& path) {
  const std::string name = lowercase(path.filename().native());
  return !name.starts_with('.') && (name.ends_with(".json") || name.ends_with(".json.gz"));
}

std::vector<fs::path> list_files(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    std::set<fs::path> inside;
    for (const auto& entry : fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
      if (entry.is_regular_file() && is_named_as_json(entry.path())) inside.insert(entry.path());
    }
    files.insert(files.end(), inside.begin(), inside.end());
  }
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) {
    std::error_code is_a_pipe;
    return !seen.insert(fs::weakly_canonical(file, is_a_pipe)).second && !is_a_pipe;
  });
  return files;
}

std::string name_after(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  const std::string own = whole.filename();
  const bool is_generic = own.empty() || own == "trainer_state.json" || own.contains("tfevents");
  std::string name = printable((is_generic ? whole.parent_path() : whole).filename().native());
  for (const std::string_view ending : {".gz", ".json", ".trace", ".pt", ".jsonl", ".csv", ".tsv", ".txt", ".log"}) {
    if (lowercase(name).ends_with(ending)) name.resize(name.size() - ending.size());
  }
  name.erase(0, name.find_first_not_of(".-"));
  return name.empty() || name.size() > 200 ? "trace" : name;
}

// Lists the commonest of the categories, such as "npu_kernel (120)".
std::string list_categories(const std::map<std::string, std::int64_t>& counts) {
  constexpr int kMostListed = 5;
  std::vector<std::pair<std::string, std::int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater{}, [](const auto& each) { return each.second; });
  std::vector<std::string> names;
  for (const auto& [name, count] : sorted | std::views::take(kMostListed))
    names.push_back(std::format("{} ({})", name.empty() ? "no category" : printable(name), count));
  return join(names, ", ");
}

logs::Rejection explain_empty_trace(const TorchTrace& trace) {
  std::string reason = "has no operators or kernels from the PyTorch or ONNX Runtime profiler";
  if (!trace.unknown_categories.empty()) reason += "; its events are " + list_categories(trace.unknown_categories);
  if (!trace.fault.empty()) reason = "is truncated or malformed " + trace.fault;
  if (trace.unreadable_events > 0) reason = "has no event with a usable time";
  return {.reason = std::move(reason), .kind = logs::Rejection::Kind::profile};
}

// Returns what the run will lack, as sentences for the user.
std::vector<std::string> describe_gaps(const std::string& name, const TorchTrace& trace) {
  std::vector<std::string> gaps;
  if (!trace.fault.empty())
    gaps.push_back(std::format("{} is truncated or malformed {}; kept the {} before that", name, trace.fault,
                               format_count(trace.events, "event")));
  if (trace.unreadable_events > 0)
    gaps.push_back(std::format("{}: skipped {} with no usable time or device", name,
                               format_count(trace.unreadable_events, "event")));
  if (!trace.unknown_categories.empty())
    gaps.push_back(
        std::format("{}: skipped events of unknown categories: {}.{}", name, list_categories(trace.unknown_categories),
                    trace.trace.work.empty() ? " If they are an accelerator's work, the report covers only the host"
                                             : " Any device work among them counts as idle time"));
  return gaps;
}

class Importer {
 public:
  Importer(const fs::path& home, const Import& import, logs::Rejections not_logs)
      : rejections(std::move(not_logs)), home_(home), import_(import) {}

  void add(const fs::path& file) {
    // Only the start of the file was seen, so any JSON may still be a trace.
    const auto rejection = rejections.find(file);
    if (rejection != rejections.end() && rejection->second.kind == logs::Rejection::Kind::permanent) return;
    const auto progress = [&](std::size_t bytes) { import_.progress(file, bytes); };
    if (inference::looks_like_a_profile(file)) {
      add(file, inference::read_profile(file, 0, progress));
    } else {
      add(file, read_torch_trace(file, names_, progress));
    }
  }

  void finish() {
    for (TraceRun& rank : ranks_ | std::views::values) rank.finish();
    if (profiles_) profiles_->finish();
  }

  fs::path folder;  // This is empty until a file has been imported.
  logs::Rejections rejections;

 private:
  RunStart begin(const std::string& host) {
    if (folder.empty()) folder = create_run_folder(home_, name_for(import_));
    return {.name = folder.filename(),
            .command = {import_.paths.begin(), import_.paths.end()},
            .host = host,
            .usd_per_hour = import_.usd_per_hour,
            .total_steps = import_.total_steps,
            .source = Source::trace};
  }

  void add(const fs::path& file, TorchTrace trace) {
    if (trace.empty()) {
      // For a file that never looked like a trace, the log reader's reason is the better one.
      const auto known = rejections.find(file);
      if (known == rejections.end() || known->second.kind == logs::Rejection::Kind::profile ||
          (known->second.kind == logs::Rejection::Kind::unrelated && !trace.fault.empty()))
        rejections[file] = explain_empty_trace(trace);
      return;
    }
    rejections.erase(file);
    const auto gaps = describe_gaps(file.filename(), trace);
    std::ranges::for_each(gaps, import_.warn);
    const RunStart start = begin(trace.host);
    const std::string rank = trace.rank ? std::format("rank-{}", *trace.rank) : "trace";
    if (!ranks_.contains(rank)) ranks_.try_emplace(rank, claim_summary(folder, rank), start, names_);
    ranks_.at(rank).add(trace, gaps);
  }

  void add(const fs::path& file, inference::Profile profile) {
    constexpr std::int64_t kMostWritten = 1'000'000;
    std::vector<std::string> gaps;
    if (!profile.fault.empty())
      gaps.push_back(std::format("{} is truncated or malformed {}", file.filename().string(), profile.fault));
    if (profile.runs.empty() && profile.nodes.empty()) {
      rejections[file] = {.reason = gaps.empty() ? "is an ONNX Runtime profile with no model runs"
                                                 : "is truncated or malformed " + profile.fault,
                          .kind = logs::Rejection::Kind::profile};
      return;
    }
    rejections.erase(file);
    if (profile.events >= kMostWritten)
      gaps.emplace_back("events after the first million, where ONNX Runtime's profiler stops");
    std::ranges::for_each(gaps, import_.warn);
    const RunStart start = begin("");
    if (!profiles_) profiles_.emplace(claim_summary(folder, "onnxruntime"), start, names_);
    const std::string name = name_after(file);
    profiles_->add(models_.insert(name).second ? name : file.string(), std::move(profile), gaps);
  }

  const fs::path& home_;
  const Import& import_;
  Names names_;
  std::map<std::string, TraceRun> ranks_;
  std::optional<ProfileRun> profiles_;
  std::set<std::string> models_;
};

Error nothing_to_import(const logs::Rejections& rejections, const Import& import) {
  const auto lines = logs::describe_rejections(rejections, import);
  if (lines.size() == 1) return bad_input(lines.front());
  if (lines.empty())
    return bad_input(std::format(
        "found no training log (CSV, JSON lines, trainer_state.json, TensorBoard events) or profiler trace in {}",
        import.paths.front().string()));
  return bad_input("nothing could be imported: " + join(lines, ". "));
}

}  // namespace

std::string name_for(const Import& import) {
  return import.name.empty() ? name_after(import.paths.front()) : import.name;
}

fs::path import_files(const fs::path& home, const Import& import) {
  for (const fs::path& path : import.paths) {
    if (!fs::exists(path)) throw bad_input("no such file or folder: " + path.string());
  }
  auto log_run = logs::import_logs(home, import);
  if (log_run) return *log_run;
  if (import.keep_following) throw nothing_to_import(log_run.error(), import);
  Importer importer(home, import, std::move(log_run.error()));
  try {
    for (const fs::path& file : list_files(import.paths)) importer.add(file);
    importer.finish();
  } catch (const std::exception&) {
    std::error_code ignored;
    if (!importer.folder.empty()) fs::remove_all(importer.folder, ignored);
    throw;
  }
  if (importer.folder.empty()) throw nothing_to_import(importer.rejections, import);
  for (const std::string& line : logs::describe_rejections(importer.rejections, import))
    import.warn("skipped: " + line);
  return importer.folder;
}

}  // namespace stallwatch
