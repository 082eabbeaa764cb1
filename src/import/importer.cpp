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
    if (inside.empty()) throw bad_input(path.string() + " holds no log and no profile");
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
  const bool tells_little = own.empty() || own == "trainer_state.json" || own.contains("tfevents");
  std::string name = printable((tells_little ? whole.parent_path() : whole).filename().native());
  for (const std::string_view ending : {".gz", ".json", ".trace", ".pt", ".jsonl", ".csv", ".tsv", ".txt", ".log"}) {
    if (lowercase(name).ends_with(ending)) name.resize(name.size() - ending.size());
  }
  name.erase(0, name.find_first_not_of(".-"));
  return name.empty() || name.size() > 200 ? "trace" : name;
}

std::string why_empty(const fs::path& file, const TorchTrace& trace) {
  std::string lead =
      file.string() +
      " is no log with steps, epochs or a GPU's readings, and no trace of PyTorch's profiler or ONNX Runtime's";
  if (!is_named_as_json(file) && trace.events == 0 && fs::is_regular_file(file)) return lead;
  if (trace.unreadable_events > 0) return lead + ": none of its events has a usable time";
  return trace.fault.empty() ? lead + ": it has no operators or kernels"
                             : std::format("{}, or is cut or malformed {}", lead, trace.fault);
}

class Importer {
 public:
  Importer(const fs::path& home, const Import& import) : home_(home), import_(import) {}

  void add(const fs::path& file) {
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

  fs::path folder;  // empty until a file has been read
  std::vector<std::string> refusals;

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
    if (trace.empty()) return refusals.push_back(why_empty(file, trace));
    std::vector<std::string> lacks;
    const std::string name = file.filename();
    if (!trace.fault.empty())
      lacks.push_back(std::format("{} is cut or malformed {}; the {} events before that are kept", name, trace.fault,
                                  trace.events));
    if (trace.unreadable_events > 0)
      lacks.push_back(std::format("{} events of {} have no usable time or device", trace.unreadable_events, name));
    std::ranges::for_each(lacks, import_.warn);
    const RunStart start = begin(trace.host);
    const std::string rank = trace.rank ? std::format("rank-{}", *trace.rank) : "trace";
    if (!ranks_.contains(rank)) ranks_.try_emplace(rank, claim_summary(folder, rank), start, names_);
    ranks_.at(rank).add(trace, lacks);
  }

  void add(const fs::path& file, inference::Profile profile) {
    constexpr std::int64_t kMostWritten = 1'000'000;
    std::vector<std::string> lacks;
    if (!profile.fault.empty())
      lacks.push_back(std::format("{} is cut or malformed {}", file.filename().string(), profile.fault));
    if (profile.runs.empty() && profile.nodes.empty())
      return refusals.push_back(lacks.empty() ? file.string() + " is a profile of ONNX Runtime with no run in it"
                                              : lacks.front());
    if (profile.events >= kMostWritten)
      lacks.emplace_back("what came after a million events, where ONNX Runtime stops");
    std::ranges::for_each(lacks, import_.warn);
    const RunStart start = begin("");
    if (!profiles_) profiles_.emplace(claim_summary(folder, "onnxruntime"), start, names_);
    const std::string name = name_after(file);
    profiles_->add(models_.insert(name).second ? name : file.string(), std::move(profile), lacks);
  }

  const fs::path& home_;
  const Import& import_;
  Names names_;
  std::map<std::string, TraceRun> ranks_;
  std::optional<ProfileRun> profiles_;
  std::set<std::string> models_;
};

}  // namespace

std::string name_for(const Import& import) {
  return import.name.empty() ? name_after(import.paths.front()) : import.name;
}

fs::path import_files(const fs::path& home, const Import& import) {
  for (const fs::path& path : import.paths) {
    if (!fs::exists(path)) throw bad_input("no such file or folder: " + path.string());
  }
  if (auto folder = logs::import_logs(home, import)) return *folder;
  Importer importer(home, import);
  try {
    for (const fs::path& file : list_files(import.paths)) importer.add(file);
    importer.finish();
  } catch (const std::exception&) {
    std::error_code ignored;
    if (!importer.folder.empty()) fs::remove_all(importer.folder, ignored);
    throw;
  }
  if (importer.folder.empty()) throw bad_input(importer.refusals.front());
  for (const std::string& refusal : importer.refusals) import.warn("left out: " + refusal);
  return importer.folder;
}

}  // namespace stallwatch
