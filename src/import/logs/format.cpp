#include "import/logs/format.hpp"

#include <algorithm>
#include <ranges>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "import/logs/log.hpp"

namespace stallwatch::logs {
namespace {

using FormatResult = std::expected<Format, Rejection>;
using RejectionKind = Rejection::Kind;

FormatResult reject(std::string reason, RejectionKind kind = RejectionKind::may_grow) {
  return std::unexpected(Rejection{.reason = std::move(reason), .kind = kind});
}

// A data set may be a huge array too, so the first rows must already have points.
bool begins_an_array_of_rows(std::string_view head) {
  Log scratch;
  read_json_document(scratch, true)->take(head, true);
  return !scratch.metrics.empty();
}

FormatResult find_text_format(std::string_view head, bool is_named_json) {
  constexpr int kMostTitles = 50;
  const std::string_view text = trim(head);
  const auto lines = split(text, "\r\n");
  const auto is_an_object = [](std::string_view line) { return line.starts_with('{') && trim(line).ends_with('}'); };
  if (lines.size() > 1 && is_an_object(lines.front())) return Format::json_lines;
  if (text.starts_with('{') && text.contains("\"log_history\"")) return Format::trainer_state;
  if (text.starts_with('[') && trim(text.substr(1)).starts_with('{'))
    return begins_an_array_of_rows(text) ? FormatResult(Format::json_array) : reject(kNoLogFields);
  // A .json file of one line holds settings.
  if (std::ranges::any_of(lines | std::views::take(kMostTitles), is_an_object) && (lines.size() > 1 || !is_named_json))
    return Format::json_lines;
  if (text.starts_with('{') || (text.starts_with('[') && is_named_json)) {
    return reject("has no rows: a JSON log needs one object per line, an array of objects, or a \"log_history\" list",
                  RejectionKind::unrelated);
  }
  try {
    Log scratch;
    return read_table(scratch, head, false) ? FormatResult(Format::table) : reject(explain_unreadable_table(text));
  } catch (const Error& error) {
    return reject(error.what(), RejectionKind::permanent);
  }
}

}  // namespace

std::expected<Format, Rejection> find_format(const std::filesystem::path& file) {
  // A pipe can be read only once, so it is left to the trace importer.
  if (std::error_code unknown; std::filesystem::is_other(file, unknown))
    return reject("is not a regular file", RejectionKind::profile);
  const Descriptor opened = open_to_read(file);
  if (!opened) return reject(system_failure("cannot be opened").what(), RejectionKind::permanent);
  const std::string bytes = opened.read_at(0, kHeadSize);
  const std::string_view head = std::string_view(bytes).substr(byte_order_mark_size(bytes));
  const std::string name = lowercase(file.filename().native());
  if (begins_an_event_file(bytes)) return Format::events;
  if (trim(head).empty()) return reject("is empty");
  if (head.starts_with("version https://git-lfs"))
    return reject("is only a Git LFS pointer; download the file with `git lfs pull`", RejectionKind::permanent);
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff"))
    return reject("is UTF-16; save it as UTF-8", RejectionKind::permanent);
  const bool is_gzipped = head.starts_with("\x1f\x8b");
  if (is_gzipped && (name.ends_with(".csv.gz") || name.ends_with(".jsonl.gz") || name.contains("tfevents")))
    return reject("is compressed; unpack it with `gunzip`", RejectionKind::permanent);
  if (is_gzipped || head.contains("\"traceEvents\"") || (head.contains("\"ph\"") && head.contains("\"ts\"")))
    return reject("may be a profiler trace; import it separately from logs", RejectionKind::profile);
  if (name.contains("tfevents") && !name.ends_with(".csv") && !name.ends_with(".json"))
    return reject("is not a valid TensorBoard event file: its first record is corrupt");
  if (head.contains('\0')) return reject("is a binary file, not CSV, JSON or TensorBoard events");
  return find_text_format(head, name.ends_with(".json"));
}

}  // namespace stallwatch::logs
