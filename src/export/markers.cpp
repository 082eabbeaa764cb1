#include "export/markers.hpp"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "analysis/facts/steady.hpp"
#include "events/serving.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {

MarkerExport::MarkerExport(const std::filesystem::path& summary, std::ostream& out) : summary_(summary), out_(out) {}

void MarkerExport::write(const Slice& range) {
  const auto [entry, is_new] = quoted_.try_emplace(range.name);
  if (is_new) {
    const std::string& domain = names_.domain(range.name);
    entry->second =
        std::format(R"("domain":{},"name":{})", nlohmann::json(domain.empty() ? "default" : domain).dump(-1, ' ', true),
                    nlohmann::json(names_[range.name]).dump(-1, ' ', true));
  }
  out_ << std::format(R"({{"kind":"Marker","deviceId":{},{},"duration":{},"timestamp":{}}})", range.device,
                      entry->second, range.end - range.begin, started_at_unix_ns_ + range.begin)
       << '\n';
  ++written_;
}

void MarkerExport::add(const ThreadEvents& stretch) {
  constexpr std::size_t kDeepest = 256;
  std::vector<Event>& open = open_[stretch.thread.id];
  for (const Event& event : stretch.events) {
    if (event.kind == Kind::span_begin || event.kind == Kind::call_begin) {
      if (open.size() < kDeepest) open.push_back(event);
    } else if (event.kind == Kind::span_end || event.kind == Kind::call_end) {
      const auto begun = std::ranges::find_last(open, event.subject, &Event::subject);
      if (begun.empty()) continue;
      write({.begin = begun.front().time, .end = event.time, .name = event.subject});
      open.erase(begun.begin());
    } else if (event.kind == Kind::gap || event.kind == Kind::thread_end) {
      open.clear();
    }
  }
  if (open.empty()) open_.erase(stretch.thread.id);
}

void MarkerExport::write_new() {
  if (started_at_unix_ns_ == 0) started_at_unix_ns_ = read_start(summary_).value_or(RunStart{}).started_at_unix_ns;
  reader_.read({.events = [&](const ThreadEvents& stretch) { add(stretch); },
                .slice =
                    [&](const Slice& slice) {
                      if (slice.work == Work::range) write(slice);
                    },
                .gap = [&] { open_.clear(); }});
}

std::int64_t MarkerExport::count_left_out() const {
  const Run run = read_run(summary_);
  // A live run's summary may be ahead of its detail, so nothing is missing until a segment has been evicted.
  if (run.live && !reader_.has_gap()) return 0;
  std::int64_t counted = 0;
  for (const RangeTotals& range : sum_of(run.intervals).ranges)
    counted += range.domain != kDeviceWaits && !is_of_serving(range.domain) ? range.count : 0;
  return std::max<std::int64_t>(counted - written_, 0);
}

}  // namespace stallwatch
