#include "record/journal.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/secrets.hpp"
#include "runs/stop_request.hpp"
#include "store/trace_file.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kPointsInBlock = 1 << 14;
// This is about a millisecond. Finer digits are noise that does not compress.
constexpr Nanos kPointResolution = 1 << 20;
constexpr std::size_t kMessagesInInterval = 1000;
constexpr std::size_t kFactsInRun = 1000;
constexpr int kChangesOfASetting = 32;

// A traceback's last lines say what went wrong, so a long error keeps more of its end than of its start.
std::string without_middle(std::string text) {
  constexpr std::size_t kHeadBytes = 2000;
  constexpr std::size_t kTailBytes = 6000;
  if (text.size() <= kHeadBytes + kTailBytes) return text;
  return text.replace(kHeadBytes, text.size() - kHeadBytes - kTailBytes, " […] ");
}

}  // namespace

Journal::Journal(const std::filesystem::path& summary) : path_(summary), summary_(summary), detail_(summary, names) {
  devices.on_window = [this](const ProfileFacts& facts, Trace& trace) { keep_window(facts, trace); };
}

void Journal::add(ThreadLabel& thread, std::span<const Event> events) {
  summarizer.add(thread.id, events);
  devices.add(thread.id, events);
  detail_.add(thread, events);
  if (detail_.block_is_full()) flush_detail();
  const auto change = std::ranges::find_if(events | std::views::reverse, [](const Event& event) {
    return event.kind == Kind::stage || event.kind == Kind::task_begin;
  });
  if (change == events.rend()) return;
  thread.stage = change->subject;
  thread.role = change->kind == Kind::stage ? static_cast<Role>(change->arg) : Role::replica;
}

void Journal::add(int pid, MetricPoint point) {
  summarizer.add(pid, point);
  point.time_ns -= point.time_ns % kPointResolution;
  points_.push_back(std::move(point));
  if (points_.size() >= kPointsInBlock) write_summary(std::exchange(points_, {}));
}

void Journal::add(StackSample sample) {
  for (Frame& frame : sample.stack) {
    frame.file = secrets.mask_name(frame.file);
    frame.function = secrets.mask_name(frame.function);
  }
  summarizer.add(sample);
  detail_.add(sample);
}

void Journal::add(ModelFacts model) {
  if (stored_models_.size() >= kFactsInRun) return;
  const auto [said, is_new] = stored_models_.try_emplace(model.name);
  if (std::exchange(said->second, model.in_use) != model.in_use || is_new)
    inference_.models.push_back(std::move(model));
}

void Journal::add(NodeFacts nodes) {
  if (stored_nodes_.size() < 100 * kFactsInRun &&
      stored_nodes_.emplace(nodes.model, nodes.provider, nodes.op, nodes.name, nodes.is_trivial).second)
    inference_.nodes.push_back(std::move(nodes));
}

// A setting may return to an earlier value, and the last one stored must be the one that held.
bool Journal::is_news(NoteKind kind, std::string_view text) {
  if (kind < NoteKind::unseen) return true;
  if (said_.size() + settings_.size() >= kFactsInRun) return false;
  if (kind != NoteKind::setting) return said_.emplace(kind, text).second;
  SaidSetting& setting = settings_[std::string(text.substr(0, text.find(' ')))];
  if (setting.text == text || setting.changes == kChangesOfASetting) return false;
  setting = {.text = std::string(text), .changes = setting.changes + 1};
  return true;
}

void Journal::note(Nanos time, NoteKind kind, std::string_view text) {
  if (kind < NoteKind::unseen && notes_.size() >= kMessagesInInterval) {
    kind = NoteKind::unseen;
    text = "messages past 1,000 in one interval were dropped";
  }
  if (!is_news(kind, text)) return;
  const bool is_cut = text.size() == (kind == NoteKind::error ? arena::kErrorBytes : arena::kNoteBytes);
  notes_.push_back(
      {.time_ns = time, .kind = kind, .text = valid_utf8(without_middle(secrets.mask_message(text, is_cut)))});
}

void Journal::note_failure(const std::exception& error) {
  const std::string_view message = error.what();
  note(now_, NoteKind::unseen,
       "part of the recording could not be written" + std::string(message.substr(message.rfind(':'))));
}

void Journal::write_summary(const auto&... what) {
  try {
    summary_.write(what...);
  } catch (const Error& error) {
    note_failure(error);
    detail_.evict_segment();
  }
}

void Journal::flush_detail() {
  try {
    detail_.flush();
  } catch (const Error& error) {
    note_failure(error);
  }
}

void Journal::keep(const Slice& slice) {
  detail_.add(slice);
  if (detail_.block_is_full()) flush_detail();
}

// One rank's latest window is stored whole. One with steps is never replaced by one without.
void Journal::keep_window(ProfileFacts facts, Trace& trace) {
  const bool has_steps = trace.step_edges.size() > 2;
  if (kept_window_ && (facts.rank > kept_window_->rank || (kept_window_has_steps_ && !has_steps))) return;
  facts.at_ns = now_;
  kept_window_ = facts;
  kept_window_has_steps_ = has_steps;
  try {
    store_trace(path_, facts, trace, names);
  } catch (const Error& error) {
    note_failure(error);
  }
}

void Journal::settle() {
  summarizer.settle();
  if (summarizer.has_left_spans_out()) note(now_, NoteKind::unseen, "spans nested over 256 deep are not timed");
  if (!devices.settle()) note(now_, NoteKind::unseen, "kernels: one window had too many to record, and was dropped");
}

// Batches the rows that name files, functions and GPUs, which would otherwise be most of a long run's summary. Stack
// samples still reach the detail files at once.
void Journal::gather_bulky_rows(Totals& interval, bool is_last) {
  constexpr Nanos kLongRun = 20 * kSecond;
  constexpr Nanos kLongestHeld = 4 * kSecond;
  const auto swap_bulky = [](Totals& a, Totals& b) {
    std::swap(a.lines, b.lines);
    std::swap(a.gpus, b.gpus);
    std::swap(a.devices, b.devices);
  };
  Totals bulky{.covered_ns = interval.covered_ns};
  swap_bulky(bulky, interval);
  merge(held_, bulky);
  // Write them at once if the loop has stopped, because that is when a live view needs them.
  const bool is_routine = interval.end_ns > kLongRun && interval.job.steps > 0 && !is_last;
  if (is_routine && held_.covered_ns < kLongestHeld) return;
  swap_bulky(held_, interval);
  held_ = {};
}

void Journal::close_interval(Nanos end, JobTotals measured, bool is_last) {
  now_ = end;
  if (is_last) settle();
  if (is_last && devices.is_in_first_window())
    note(end, NoteKind::unseen, "kernels: the job ended during the first 3 s tracing window");
  Totals interval = summarizer.close_interval(end);
  measured.profiled_ns = interval.job.profiled_ns;
  measured.steps = interval.job.steps;
  measured.step_items = interval.job.step_items;
  interval.job = measured;
  devices.close_interval(interval, is_last);
  stallwatch::add_rows(interval, std::exchange(rows_, {}));
  if (on_interval && !is_last) on_interval(interval);
  gather_bulky_rows(interval, is_last);
  write_summary(interval);
  write_summary(std::exchange(points_, {}));
  write_summary(std::exchange(notes_, {}));
  write_summary(std::exchange(inference_, {}));
}

std::optional<std::string> Journal::take_stop_request() {
  if (now_ <= asked_at_) return std::nullopt;
  auto reason = asked_to_stop(path_);
  asked_at_ = reason ? INT64_MAX : now_;
  return reason;
}

void Journal::finish(RunEnding ending) {
  flush_detail();
  write_summary(std::exchange(notes_, {}));
  ending.detail_bytes = detail_.bytes_on_disk();
  summary_.write(ending, summarizer.last_events());
}

}  // namespace stallwatch
