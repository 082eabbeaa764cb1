#include <format>
#include <ranges>

#include "base/text.hpp"
#include "dashboard/chart.hpp"
#include "dashboard/views.hpp"
#include "view/prediction.hpp"
#include "view/stage_chart.hpp"
#include "view/text.hpp"
#include "view/workloads.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

// The bottleneck's lines come first.
Elements list_hot_lines(const Report& report, int width, std::size_t most) {
  std::vector<std::pair<const StageReport*, const HotLine*>> lines;
  for (const StageReport& stage : report.stages) {
    if (!stage.hot_lines) continue;
    for (const HotLine& line : *stage.hot_lines) {
      if (line.share >= 0.01) lines.emplace_back(&stage, &line);
    }
  }
  if (lines.empty()) return {};
  std::ranges::stable_sort(lines, std::greater{}, [&](const auto& each) {
    return each.second->share * (each.first->name == report.verdict.stage ? 5 : each.first->time.busy());
  });
  Elements rows{heading("hot lines")};
  for (const auto& [stage, line] : lines | std::views::take(most))
    rows.push_back(label("  " + describe_line({.owner = stage->name, .line = *line}), width - 1));
  return rows;
}

}  // namespace

Elements list_fixes(const Report& report, int width, std::size_t most) {
  Elements rows{heading("fixes")};
  for (const Fix& fix : report.fixes | std::views::take(most)) {
    const auto& gain = fix.prediction.gain;
    const std::string rest = !gain ? " untested"
                                   : std::format(" {:.2f} to {:.2f}{}", gain->low, gain->high,
                                                 gain->saves_usd ? ", saves " + format_dollars(*gain->saves_usd) : "");
    rows.push_back(
        hbox({label(gain ? std::format("  {:.2f}×  ", gain->speedup) : "     ?   ") | bold | color(Color::Green),
              label(describe_fix(fix), std::min(width, 100) - 10 - static_cast<int>(rest.size())), label(rest) | dim}));
  }
  if (!report.fixes.empty()) return rows;
  const std::string why = report.replay ? describe_lack_of_fixes(report) : "Simulating…";
  for (const std::string& line : wrap(why, static_cast<std::size_t>(width - 3), 2)) rows.push_back(label("  " + line));
  return why.empty() ? Elements{} : rows;
}

Element draw_pipeline(const State& state, Size size, HitMap& hit_map) {
  const RunView& run = *state.shown();
  const Report& report = *run.report;
  const Report& latest = run.latest().stages.empty() ? report : run.latest();
  if (latest.stages.empty()) return label("This run has no stages.") | dim | center;
  const bool is_wide = size.columns >= kWide;
  const int advice_width = is_wide ? size.columns - static_cast<int>(kScreenWidth) - 2 : size.columns;
  const std::size_t most = size.rows >= 24 ? 6 : 3;
  Elements advice = list_fixes(report, advice_width, most);
  std::ranges::move(list_hot_lines(report, advice_width, most), std::back_inserter(advice));
  Elements rows =
      styled(draw_stages(latest, static_cast<std::size_t>(std::max(size.rows - (is_wide ? 0 : 6), 0)), kColoured));
  Lines figures;
  summarize_workloads(figures, report, kColoured);
  std::ranges::move(styled(figures), std::back_inserter(rows));
  Lines words{""};
  add_labelled(words, "Evidence", explain_verdict(report).evidence, 4, kColoured);
  add_labelled(words, "Try", explain_verdict(report).remedy, 4, kColoured);
  if (!is_wide) std::ranges::move(std::exchange(advice, {}), std::back_inserter(rows));
  if (std::cmp_less_equal(rows.size() + words.size(), size.rows))
    std::ranges::move(styled(words), std::back_inserter(rows));
  const int height = std::min(static_cast<int>(std::max(rows.size(), advice.size())), size.rows);
  Element top = scrolled(std::move(rows), state.controls.scroll, size.rows, hit_map);
  if (is_wide)
    top = hbox({sized(top, {static_cast<int>(kScreenWidth) + 1, height}), separator() | dim, vbox(std::move(advice))});
  const int left = size.rows - height - 1;
  if (left < 7 || run.history.cores.empty()) return top;
  return vbox({top, label(""), draw_tracks("cores used", run.history.cores, {size.columns, left})});
}

}  // namespace stallwatch::dashboard
