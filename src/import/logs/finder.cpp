#include "import/logs/finder.hpp"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::logs {
namespace {

namespace fs = std::filesystem;

bool is_named_as_a_log(const fs::path& file) {
  constexpr std::array kEndings{".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".log"};
  const std::string name = lowercase(file.filename().native());
  return name.contains("tfevents") || name.ends_with(".json.gz") ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// By their own names, which for event files is by time.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "site-packages" || name == "node_modules") {
      entry.disable_recursion_pending();
    } else if (is_named_as_a_log(entry->path())) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files, {}, [](const fs::path& file) { return std::pair{file.filename(), file}; });
  return files;
}

// Hugging Face's Trainer writes into a new folder under `runs` each time that it resumes.
bool holds_resumed_runs(const fs::path& folder) {
  std::error_code unreadable;
  return folder.filename() == "runs" &&
         std::ranges::any_of(fs::directory_iterator(folder.parent_path(), unreadable), [](const auto& entry) {
           return entry.path().filename().native().starts_with("checkpoint-");
         });
}

// What the files of one log have in common.
fs::path place_of(const fs::path& file, Format format) {
  if (format != Format::events && format != Format::trainer_state) return file;
  const fs::path folder = file.parent_path();
  if (format == Format::events && holds_resumed_runs(folder.parent_path())) return folder.parent_path();
  const bool is_a_checkpoint = format == Format::trainer_state && folder.filename().native().starts_with("checkpoint-");
  return format == Format::events ? folder : (is_a_checkpoint ? folder.parent_path() : folder) / file.filename();
}

}  // namespace

void Finder::consider(const fs::path& file, const fs::path& top) {
  std::error_code unreadable;
  const fs::path whole = fs::absolute(file).lexically_normal();
  const std::uintmax_t size = fs::file_size(file, unreadable);
  const auto [before, is_new] = passed_over_.try_emplace(file, size);
  if (taken_.contains(whole) || (!is_new && std::exchange(before->second, size) == size)) {
    if (is_new) passed_over_.erase(before);
    return;
  }
  std::optional<Format> format;
  try {
    refusals.erase(file);
    format = find_format(file);
  } catch (const Error& error) {
    refusals[file] = error.what();
  }
  if (!format) return;
  passed_over_.erase(before);
  taken_.insert(whole);
  const fs::path place = place_of(whole, *format);
  Found& found = found_[{*format, place}];
  if (!found.source) {
    fs::path label = place.lexically_relative(fs::absolute(top).lexically_normal());
    if (label == "." || label.native().starts_with("..")) label = place.parent_path().filename() / place.filename();
    if (*format != Format::events) label.replace_extension();
    found.source = std::make_unique<Source>(*format, label);
  }
  found.source->add(file);
  found.written_at = fs::last_write_time(file, unreadable);
}

void Finder::search() {
  for (const fs::path& path : paths_) {
    std::error_code unreadable;
    for (const fs::path& file : fs::is_directory(path, unreadable) ? files_under(path) : std::vector{path})
      consider(file, path);
  }
}

void Finder::read(bool is_last, const Progress& progress) {
  for (Found& found : found_ | std::views::values) {
    try {
      if (!found.has_failed) found.source->read(is_last, progress);
    } catch (const Error& error) {
      found.has_failed = true;
      const fs::path& file = found.source->path();
      if (!found.source->log.metrics.empty()) {
        found.source->log.remarks[std::format("the rest was left out: {}", error.what())];
      } else if (std::ranges::contains(paths_, file)) {
        refusals[file] = std::format("{} is no log: {}", file.string(), error.what());
      }
    }
  }
}

std::vector<Source*> Finder::sources() const {
  std::vector<const Found*> with_points;
  for (const Found& found : found_ | std::views::values) {
    if (!found.source->log.metrics.empty()) with_points.push_back(&found);
  }
  std::ranges::stable_sort(with_points, std::greater{}, &Found::written_at);
  return with_points | std::views::transform([](const Found* found) { return found->source.get(); }) |
         std::ranges::to<std::vector>();
}

std::vector<std::string> Finder::remarks() const {
  std::vector<std::string> all;
  for (const Source* source : sources()) {
    for (const auto& [remark, count] : source->log.remarks)
      all.push_back(std::format("{}: {}{}", source->path().filename().string(), remark,
                                count > 0 ? std::format(": {}", count) : ""));
  }
  return all;
}

std::vector<fs::path> Finder::others() const {
  std::vector<fs::path> files;
  for (const fs::path& file : passed_over_ | std::views::keys) {
    if (!refusals.contains(file) &&
        (std::ranges::contains(paths_, file) || file.filename().native().contains(".trace.json")))
      files.push_back(file);
  }
  for (const Found& found : found_ | std::views::values) {
    const fs::path& file = found.source->path();
    if (found.source->log.metrics.empty() && !refusals.contains(file) && std::ranges::contains(paths_, file))
      files.push_back(file);
  }
  return files;
}

}  // namespace stallwatch::logs
