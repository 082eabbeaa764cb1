#include "import/logs/log_run.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/facts/imported_logs.hpp"
#include "analysis/facts/metrics.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "store/layout.hpp"

namespace stallwatch::logs {
namespace {

constexpr std::size_t kMostParts = 64;
constexpr std::size_t kPointsInBlock = 1 << 14;

std::span<const Point> unwritten(const Series& series) { return std::span(series.points).subspan(series.written); }

std::size_t count_points(const Log& log, const auto& of) {
  std::size_t count = 0;
  for (const Series& series : log.metrics | std::views::values) count += std::invoke(of, series).size();
  return count;
}

// Keras writes its evaluations into a folder of their own, under the same names.
bool is_of_evaluations(const Source& source) {
  const std::string folder = lowercase(std::filesystem::path(source.label).filename().native());
  return folder == "val" || folder == "validation" || folder == "eval" || folder == "test";
}

// Returns the log whose steps are the job's, or null if there are only GPU logs.
const Log* find_main_log(std::span<Source* const> sources) {
  for (const Source* source : sources) {
    const auto is_the_loss = [](const std::string& name) { return probable_name(name) == "loss"; };
    if (std::ranges::any_of(source->log.metrics | std::views::keys, is_the_loss) && !is_of_evaluations(*source))
      return &source->log;
  }
  const auto weight = [](const Source* source) {
    return source->log.is_of_gpus ? 0 : count_points(source->log, &Series::points);
  };
  const Source* main_log = *std::ranges::max_element(sources, {}, weight);
  return weight(main_log) > 0 ? &main_log->log : nullptr;
}

}  // namespace

Nanos LogRun::time_in_run(const Log& log, const Point& point) const {
  return point.time == kNoTime ? kNoTime
                               : std::max<Nanos>(point.time - (log.began_at ? start_.started_at_unix_ns : 0), 0);
}

void LogRun::write(std::span<Source* const> sources) {
  RunStart start = start_;
  start.is_untimed = 1;
  start.started_at_unix_ns = 0;
  bool is_revised = !summary_;
  std::map<std::string, const Source*> owners;
  for (Source* source : sources) {
    const Log& log = source->log;
    if (log.is_timed) start.is_untimed = 0;
    if (log.began_at && (start.started_at_unix_ns == 0 || *log.began_at < start.started_at_unix_ns))
      start.started_at_unix_ns = *log.began_at;
    if (log.is_revised) written_gpus_.erase(source);
    is_revised = is_revised || log.is_revised;
    if (sources.size() > 1 && is_of_evaluations(*source)) continue;
    for (const std::string& name : log.metrics | std::views::keys) owners.try_emplace(name, source);
  }
  is_revised = is_revised || start.is_untimed != start_.is_untimed ||
               start.started_at_unix_ns != start_.started_at_unix_ns ||
               std::ranges::any_of(owners_, [&](const auto& owner) { return owners[owner.first] != owner.second; });
  start_ = std::move(start);
  owners_ = std::move(owners);
  if (!is_revised) return append(sources);

  const std::filesystem::path draft = draft_path(path_);
  std::filesystem::remove(draft);
  // The old file stays live until the new one has its place.
  const auto old = std::exchange(summary_, SummaryWriter(draft));
  summary_->mark_live();
  summary_->write(start_);
  if (const Log* main_log = find_main_log(sources); main_log != nullptr && main_log->counts_epochs)
    summary_->write(std::vector{Note{.kind = NoteKind::setting, .text = std::string(kStepUnit) + " epoch"}});
  end_ = 0;
  written_ = {};
  rate_measured_until_ = first_growth_.value_or(StepTime{});
  for (Source* source : sources) {
    Log& log = source->log;
    log.is_revised = false;
    for (Series& series : log.metrics | std::views::values) series.written = 0;
    for (const GpuTotals& gpu : std::exchange(written_gpus_[source].gpus, {})) {
      if (const auto [known, is_new] = log.gpus.try_emplace(gpu.uuid, gpu); !is_new) merge(known->second, gpu);
    }
  }
  append(sources);
  std::filesystem::remove(index_path(path_));
  std::filesystem::rename(draft, path_);
}

void LogRun::add_progress(std::vector<Totals>& parts, const std::vector<StepTime>& step_times, const Log& main_log) {
  for (auto [part, reached] : std::views::zip(parts, step_times)) {
    if (reached.step <= written_.step) continue;
    RankTotals& row = part.ranks.emplace_back();
    row.position = reached.step;
    row.total_steps = main_log.total_steps.value_or(0);
    row.steps = reached.step - written_.step;
    if (reached.time > written_.time && written_.time != kNoTime) {
      row.warm_steps = row.steps;
      row.warm_ns[index_of(Phase::other)] = reached.time - written_.time;
    }
    written_ = reached;
  }
  const StepTime now{.step = written_.step, .time = monotonic_now()};
  const bool has_grown = std::exchange(last_step_seen_, now.step).value_or(now.step) < now.step;
  if (main_log.is_timed || !has_grown) return;
  if (!first_growth_) first_growth_ = rate_measured_until_ = now;
  const auto latest = std::ranges::find_last_if(parts, [](const Totals& part) { return !part.ranks.empty(); });
  if (latest.empty() || now.step <= rate_measured_until_.step) return;
  latest.front().ranks.front().warm_steps = now.step - rate_measured_until_.step;
  latest.front().ranks.front().warm_ns[index_of(Phase::other)] =
      now.time - std::exchange(rate_measured_until_, now).time;
}

void LogRun::append(std::span<Source* const> sources) {
  std::size_t count = 0;
  Nanos latest = end_;
  for (const Source* source : sources) {
    count += count_points(source->log, unwritten);
    for (const Point& point :
         source->log.metrics | std::views::values | std::views::transform(unwritten) | std::views::join)
      latest = std::max(latest, time_in_run(source->log, point));
  }
  if (count == 0) return;
  std::vector<Totals> parts(std::clamp<std::size_t>(count / 16, 1, kMostParts));
  std::vector<StepTime> step_times(parts.size());
  const Nanos length = std::max((latest - end_) / std::ssize(parts), Nanos{1});
  const Log* main_log = find_main_log(sources);
  std::vector<MetricPoint> points;
  for (Source* source : sources) {
    Log& log = source->log;
    std::int64_t last_step = 1;
    for (const Series& series : log.metrics | std::views::values)
      last_step = std::max(last_step, series.points.empty() ? 0 : series.points.back().step);
    for (auto& [own_name, series] : log.metrics) {
      const auto owner = owners_.find(own_name);
      const bool is_owner = owner != owners_.end() && owner->second == source;
      MetricPoint stored{.name = valid_utf8(is_owner ? own_name : source->label + '/' + own_name)};
      std::size_t part = 0;
      for (const Point& point : unwritten(series)) {
        stored.time_ns = time_in_run(log, point);
        stored.step = point.step;
        stored.value = point.value;
        const double place =
            stored.time_ns != kNoTime ? ratio(stored.time_ns - end_, latest - end_) : ratio(point.step, last_step);
        part = std::clamp(static_cast<std::size_t>(std::max(place, 0.0) * static_cast<double>(parts.size())), part,
                          parts.size() - 1);
        auto& rows = parts[part].metrics;
        if (rows.empty() || rows.back().name != stored.name) {
          rows.push_back(totals_of(stored));
        } else {
          merge(rows.back(), totals_of(stored));
        }
        if (&log == main_log && point.step > step_times[part].step)
          step_times[part] = {.step = point.step, .time = stored.time_ns};
        points.push_back(stored);
        if (points.size() == kPointsInBlock) summary_->write(std::exchange(points, {}));
      }
      series.written = series.points.size();
    }
    for (const auto& [uuid, gpu] : std::exchange(log.gpus, {})) {
      add_rows(parts.back(), {.gpus = {gpu}});
      add_rows(written_gpus_[source], {.gpus = {gpu}});
    }
  }
  summary_->write(points);
  if (main_log != nullptr) add_progress(parts, step_times, *main_log);
  for (Totals& part : parts) {
    part.begin_ns = end_;
    part.end_ns = end_ = std::max(end_ + length, &part == &parts.back() ? latest : 0);
    part.covered_ns = part.end_ns - part.begin_ns;
    sort_rows(part);
    summary_->write(part);
  }
}

void LogRun::finish(const std::vector<std::string>& remarks) {
  std::vector<Note> notes;
  notes.reserve(remarks.size());
  for (const std::string& remark : remarks)
    notes.push_back({.time_ns = end_, .kind = NoteKind::unseen, .text = valid_utf8(remark)});
  summary_->write(notes);
  summary_->write(RunEnding{.wall_ns = end_}, {});
  summary_.reset();
}

}  // namespace stallwatch::logs
