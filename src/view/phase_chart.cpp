#include "view/phase_chart.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kBarWidth = 30;

std::string milliseconds(Figure value) { return value ? format_milliseconds(*value) : "-"; }

Figure median_of_others(const Training& training, const auto& figure) {
  std::vector<double> values;
  for (std::size_t i = 0; i < training.by_rank.size(); ++i) {
    if (const Figure value = figure(training.by_rank[i]); value && i != training.lead) values.push_back(*value);
  }
  std::ranges::sort(values);
  return values.empty() ? std::nullopt : Figure(values[values.size() / 2]);
}

std::string draw_bar(Phase phase, Figure share, Style style) {
  if (!share) return fit("unknown: no loader was seen", kBarWidth + 5);
  const bool is_the_models = phase == Phase::forward || phase == Phase::backward || phase == Phase::optimizer;
  std::string bar;
  for (auto cells = std::lround(std::clamp(*share, 0.0, 1.0) * kBarWidth); cells > 0; --cells)
    bar += is_the_models ? "█" : "▒";
  return style(is_the_models ? Ink::green : Ink::yellow, fit(bar, kBarWidth)) +
         std::format("{:>5}", format_percent(*share));
}

}  // namespace

std::string_view name_phase(const Training& training, std::size_t phase) {
  return training.is_jitted && phase == index_of(Phase::forward) ? "jitted step" : kPhaseNames[phase];
}

Lines draw_phases(const Training& training, std::size_t rows, Style style) {
  const RankReport& lead = training.by_rank[training.lead];
  const auto& on_device = training.device_phases;
  const bool has_others = training.by_rank.size() > 1;
  const auto row = [&](std::string_view name, const std::string& bar, const std::string& own, const std::string& others,
                       const std::string& device) {
    return std::format("  {:<11} {} {:>{}}{}{}", name, bar, own, on_device ? 10 : 12,
                       has_others ? std::format(" {:>12}", others) : "",
                       on_device ? std::format(" {:>6}", device) : "");
  };
  std::vector<std::size_t> shown;
  for (std::size_t phase = 0; phase < kReportedPhases; ++phase) {
    if (lead.phases[phase] >= 0.005 || (on_device && (*on_device)[phase] >= 0.005) || phase == index_of(Phase::input))
      shown.push_back(phase);
  }
  std::ranges::stable_sort(shown, std::greater{}, [&](std::size_t phase) { return lead.phases[phase]; });
  shown.resize(std::min(shown.size(), std::max<std::size_t>(rows, 4) - (has_others ? 2 : 1)));
  std::ranges::sort(shown);

  Lines lines{style(
      Ink::dim,
      row("phase",
          fit(has_others ? std::format("share of the run, on rank {}", lead.rank) : "share of the run", kBarWidth + 5),
          "each step", "other ranks", "on GPU"))};
  for (const std::size_t phase : shown) {
    const bool is_in_steps = phase != index_of(Phase::startup);
    lines.push_back(
        row(name_phase(training, phase), draw_bar(static_cast<Phase>(phase), lead.phases[phase], style),
            milliseconds(is_in_steps ? lead.step_ms[phase] : std::nullopt),
            milliseconds(median_of_others(
                training, [&](const RankReport& rank) { return is_in_steps ? rank.step_ms[phase] : std::nullopt; })),
            on_device ? (*on_device)[phase].transform(format_percent).value_or("-") : ""));
  }
  if (has_others && lead.exchange_ms) {
    lines.push_back(style(
        Ink::dim,
        row("", fit("of which waiting for other ranks", kBarWidth + 5), milliseconds(lead.exchange_ms),
            milliseconds(median_of_others(training, [](const RankReport& rank) { return rank.exchange_ms; })), "")));
  }
  return lines;
}

}  // namespace stallwatch
