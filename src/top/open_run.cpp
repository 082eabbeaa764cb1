#include "top/open_run.hpp"

#include "analysis/analyze.hpp"
#include "analysis/facts/steady.hpp"
#include "events/clock.hpp"
#include "runs/stop_request.hpp"
#include "store/detail_source.hpp"

namespace stallwatch::top {
namespace {

// After each kind of work, it pauses this many times as long as it took, which bounds its share of a core.
constexpr Nanos kAnalysisPause = 300;
constexpr Nanos kReplayPause = 500;
constexpr Nanos kRecent = 10 * kSecond;

Nanos cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

void OpenRun::guarded(const auto& step) {
  try {
    step();
  } catch (const std::exception& error) {
    has_changed_ = has_changed_ || view_.error != error.what();
    view_ = {.name = view_.name, .error = error.what()};
    followed_ = FollowedRun(location());
  }
}

void OpenRun::poll() {
  guarded([&] {
    if (!followed_.poll()) return;
    view_.curves.clear();
    view_.error.clear();
    is_behind_ = true;
    analyse_at_ = 0;
  });
}

void OpenRun::require(const Requirements& required) {
  if (required == required_) return;
  if (view_.report &&
      (required.is_shown != required_.is_shown || required.is_live_detail != required_.is_live_detail)) {
    is_behind_ = true;
    analyse_at_ = 0;
  }
  required_ = required;
  update_curves();
}

MetricKey OpenRun::key_of(const std::string& name) const {
  const auto metric = std::ranges::lower_bound(view_.report->metrics, name, {}, &MetricTotals::name);
  if (metric == view_.report->metrics.end() || metric->name != name) return {};
  return {view_.report->stored_names.at(name), metric->rank};
}

void OpenRun::update_curves() {
  view_.curves.clear();
  if (!view_.report || !required_.is_charted) return;
  for (const MetricTotals& metric : view_.report->metrics) {
    const MetricKey key = key_of(metric.name);
    const Curve* zoomed =
        metric.name == required_.zoomed_metric ? followed_.zoomed_curve(key, required_.zoom) : nullptr;
    if (const Curve* whole = followed_.curve(key); whole != nullptr && whole->count() > 0)
      view_.curves[metric.name] = {.whole = whole, .zoomed = zoomed};
  }
  view_.unread_points = std::max<std::int64_t>(points_counted_ - followed_.count_points(), 0);
}

std::string OpenRun::basis() const { return view_.report->run.state + ' ' + plain_verdict_; }

// A replay's verdict holds for as long as the totals' own is what it was.
void OpenRun::add_replay(Report& report) const {
  if (!replayed_ || replayed_basis_ != basis()) return;
  if (report.verdict.cause != replayed_->verdict.cause || report.run.state != "running")
    report.verdict = replayed_->verdict;
  report.verdict.fixes = replayed_->verdict.fixes;
  report.not_checked = replayed_->not_checked;
  report.fixes = replayed_->fixes;
  report.replay = replayed_->replay;
}

void OpenRun::analyse() {
  const Nanos began = cpu_time();
  const Run run = followed_.run();
  Report& report = view_.report.emplace(analyze(run));
  plain_verdict_ = name_of(report.verdict.cause) + std::string(" ") + report.verdict.target.value_or("");
  add_replay(report);
  view_.recent.reset();
  if (required_.is_shown) {
    const Totals whole = sum_of(run.intervals);
    points_counted_ = 0;
    for (const MetricTotals& metric : whole.metrics) points_counted_ += metric.count;
    view_.memory = whole.memory;
    view_.history = trace_history(run);
    if (required_.is_live_detail && run.live && run.start.source != Source::log)
      view_.recent = analyze_last(run, kRecent);
  }
  view_.is_asked_to_stop = run.live && is_asked_to_stop(location());
  is_behind_ = false;
  // The shown run is updated promptly, whatever that costs.
  const Nanos rest = (cpu_time() - began) * kAnalysisPause;
  analyse_at_ = monotonic_now() +
                (required_.is_shown ? std::min(rest, 500 * kMillisecond) : std::clamp(8 * rest, kSecond, 5 * kSecond));
}

bool OpenRun::read() {
  if (replay_.valid() && replay_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    Replay replay = replay_.get();
    replayed_ = std::move(replay.report);
    replayed_basis_ = replaying_basis_;
    replay_at_ = monotonic_now() + std::max(replay.cost * kReplayPause, 3 * kSecond);
    if (view_.report) add_replay(*view_.report);
    return true;
  }
  if (is_behind_ && monotonic_now() >= analyse_at_) {
    analyse();
    return true;
  }
  if (!required_.is_charted || !view_.report) return false;
  return followed_.read_points() ||
         (!required_.zoomed_metric.empty() && followed_.read_zoomed(key_of(required_.zoomed_metric), required_.zoom));
}

bool OpenRun::work() {
  bool has_worked = false;
  guarded([&] {
    if (!view_.error.empty()) return;
    if (followed_.read_figures()) {
      has_worked = is_behind_ = true;
    } else if (read()) {
      has_worked = has_changed_ = true;
      update_curves();
    }
  });
  return has_worked;
}

bool OpenRun::wants_a_replay() const {
  if (!view_.report || is_replaying()) return false;
  if (!view_.is_running()) return !replayed_ || replayed_basis_ != basis();
  const bool is_early = replayed_basis_ != basis() && early_replays_left_ > 0;
  return required_.is_shown && (is_early || monotonic_now() >= replay_at_);
}

void OpenRun::begin_replay() {
  if (monotonic_now() < replay_at_) --early_replays_left_;
  replaying_basis_ = basis();
  replay_ = std::async(std::launch::async, [run = followed_.run(), summary = location().summaries.front()] {
    Report report = analyze(run, open_detail(summary)).report;
    return Replay{.report = std::move(report), .cost = cpu_time()};
  });
}

}  // namespace stallwatch::top
