#include "import/importer.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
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
    if (!fs::exists(path)) throw bad_input("no such file or folder: " + path.string());
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    std::set<fs::path> inside;
    for (const auto& entry : fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
      if (entry.is_regular_file() && is_named_as_json(entry.path())) inside.insert(entry.path());
    }
    if (inside.empty()) throw bad_input(path.string() + " holds no .json or .json.gz file");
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
  std::string name = printable((whole.has_filename() ? whole : whole.parent_path()).filename().native());
  for (const std::string_view ending : {".gz", ".json", ".trace", ".pt"}) {
    if (lowercase(name).ends_with(ending)) name.resize(name.size() - ending.size());
  }
  name.erase(0, name.find_first_not_of(".-"));
  return name.empty() || name.size() > 200 ? "trace" : name;
}

std::string why_empty(const fs::path& file, const TorchTrace& trace) {
  const std::string lead = file.string() + " is no trace of PyTorch's profiler";
  if (trace.unreadable_events > 0) return lead + ": none of its events has a usable time";
  return trace.fault.empty() ? lead + ": it has no operators or kernels"
                             : std::format("{}, or is cut or malformed {}", lead, trace.fault);
}

}  // namespace

fs::path import_files(const fs::path& home, const Import& import) {
  const auto files = list_files(import.paths);
  fs::path folder;
  std::vector<std::string> refusals;
  Names names;
  std::map<std::string, TraceRun> ranks;
  try {
    for (const fs::path& file : files) {
      TorchTrace trace = read_torch_trace(file, names, [&](std::size_t bytes) { import.progress(file, bytes); });
      if (trace.empty()) {
        refusals.push_back(why_empty(file, trace));
        continue;
      }
      std::vector<std::string> lacks;
      const std::string name = file.filename();
      if (!trace.fault.empty())
        lacks.push_back(std::format("{} is cut or malformed {}; the {} events before that are kept", name, trace.fault,
                                    trace.events));
      if (trace.unreadable_events > 0)
        lacks.push_back(std::format("{} events of {} have no usable time or device", trace.unreadable_events, name));
      std::ranges::for_each(lacks, import.warn);
      if (folder.empty())
        folder = create_run_folder(home, import.name.empty() ? name_after(import.paths.front()) : import.name);
      RunStart start{.name = folder.filename(), .host = trace.host, .source = Source::trace};
      for (const fs::path& path : import.paths) start.command.push_back(path);
      const std::string rank = trace.rank ? std::format("rank-{}", *trace.rank) : "trace";
      if (!ranks.contains(rank)) ranks.try_emplace(rank, claim_summary(folder, rank), start, names);
      ranks.at(rank).add(trace, lacks);
    }
    for (TraceRun& rank : ranks | std::views::values) rank.finish();
  } catch (const std::exception&) {
    std::error_code ignored;
    if (!folder.empty()) fs::remove_all(folder, ignored);
    throw;
  }
  if (folder.empty()) throw bad_input(refusals.front());
  for (const std::string& refusal : refusals) import.warn("left out: " + refusal);
  return folder;
}

}  // namespace stallwatch
