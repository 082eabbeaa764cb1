#include "import/logs/finder.hpp"

#include <unistd.h>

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
  constexpr std::array kEndings{".csv", ".tsv", ".json",    ".jsonl",    ".ndjson",
                                ".txt", ".log", ".json.gz", ".jsonl.gz", ".csv.gz"};
  const std::string name = lowercase(file.filename().native());
  return name.contains("tfevents") ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// Hugging Face's Trainer writes into a new folder under `runs` each time that it resumes.
bool holds_resumed_runs(const fs::path& folder) {
  std::error_code unreadable;
  return folder.filename() == "runs" &&
         std::ranges::any_of(fs::directory_iterator(folder.parent_path(), unreadable), [](const auto& entry) {
           return entry.path().filename().native().starts_with("checkpoint-");
         });
}

// Returns the path that all the files of one log share.
fs::path place_of(const fs::path& file, Format format) {
  if (format != Format::events && format != Format::trainer_state) return file;
  const fs::path folder = file.parent_path();
  if (format == Format::events && holds_resumed_runs(folder.parent_path())) return folder.parent_path();
  const bool is_a_checkpoint = format == Format::trainer_state && folder.filename().native().starts_with("checkpoint-");
  return format == Format::events ? folder : (is_a_checkpoint ? folder.parent_path() : folder) / file.filename();
}

std::string with_count(const std::string& remark, std::int64_t count) {
  return count > 0 ? std::format("{}: {}", remark, count) : remark;
}

// Says why a file in a known format gave no points.
Rejection explain_empty(Format format, const Log& log, const std::string& failure) {
  if (!failure.empty()) return {.reason = failure, .kind = Rejection::Kind::permanent};
  if (log.remarks.empty()) {
    return {.reason = format == Format::events       ? "has no scalars"
                      : format == Format::json_lines ? kNoLogFields
                                                     : "has no rows with metrics"};
  }
  const auto& [remark, count] =
      *std::ranges::max_element(log.remarks, {}, [](const auto& each) { return each.second; });
  return {.reason = std::format("has no usable rows ({})", with_count(remark, count))};
}

}  // namespace

void Finder::search_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  const auto check_access = [&](const fs::path& path) {
    rejected_.erase(path);
    if (access(path.c_str(), R_OK | X_OK) != 0)
      rejected_[path] = {.reason = system_failure("cannot be searched").what(), .kind = Rejection::Kind::permanent};
  };
  check_access(folder);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "site-packages" || name == "node_modules") {
      entry.disable_recursion_pending();
    } else if (std::error_code unknown; entry->is_directory(unknown)) {
      check_access(entry->path());
    } else if (is_named_as_a_log(entry->path())) {
      files.push_back(entry->path());
    }
  }
  // The names of event files sort by time, whatever folders they are in.
  std::ranges::sort(files, {}, [](const fs::path& file) { return std::pair{file.filename(), file}; });
  for (const fs::path& file : files) consider(file, folder);
}

void Finder::consider(const fs::path& file, const fs::path& top) {
  std::error_code unreadable;
  const fs::path whole = fs::absolute(file).lexically_normal();
  const std::uintmax_t size = fs::file_size(file, unreadable);
  if (taken_.contains(whole)) return;
  const auto [before, is_new] = sizes_when_rejected_.try_emplace(file, size);
  if (!is_new && std::exchange(before->second, size) == size) return;
  const auto format = find_format(file);
  if (!format) {
    rejected_[file] = format.error();
    return;
  }
  rejected_.erase(file);
  sizes_when_rejected_.erase(before);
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
    if (std::error_code unreadable; fs::is_directory(path, unreadable)) {
      search_folder(path);
    } else {
      consider(path, path);
    }
  }
}

void Finder::read(bool is_last, const Progress& progress) {
  for (Found& found : found_ | std::views::values) {
    try {
      if (found.failure.empty()) found.source->read(is_last, progress);
    } catch (const Error& error) {
      found.failure = error.what();
      found.source->log.remarks["the rest was skipped, because the file " + found.failure];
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
      all.push_back(std::format("{}: {}", source->path().filename().string(), with_count(remark, count)));
  }
  return all;
}

Rejections Finder::rejections() const {
  Rejections all = rejected_;
  for (const auto& [key, found] : found_) {
    const Source& source = *found.source;
    if (source.log.metrics.empty()) all[source.path()] = explain_empty(key.first, source.log, found.failure);
  }
  return all;
}

}  // namespace stallwatch::logs
