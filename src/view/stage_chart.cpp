#include "view/stage_chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kNameWidth = 20;
constexpr int kStageBarWidth = 30;
constexpr int kGaugeWidth = 10;

struct BarPart {
  const char* glyph;
  Ink ink;
  const char* label;
  double (*share)(const TimeSplit&);
};

constexpr std::array kParts{
    BarPart{"█", Ink::green, "computing", [](const TimeSplit& time) { return time.computing; }},
    BarPart{"▓", Ink::red, "core/GIL/lock",
            [](const TimeSplit& time) { return time.core_wait + time.gil + time.lock; }},
    BarPart{"▒", Ink::yellow, "I/O, GPU, sleep", [](const TimeSplit& time) { return time.outside + time.device; }},
    BarPart{"<", Ink::blue, "starved", [](const TimeSplit& time) { return time.starved; }},
    BarPart{">", Ink::magenta, "blocked", [](const TimeSplit& time) { return time.blocked; }},
    BarPart{"·", Ink::dim, "idle", [](const TimeSplit& time) { return time.idle; }},
};

std::string repeat(std::string_view glyph, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += glyph;
  return text;
}

int cells(double share, int width) {
  return share > 0 ? static_cast<int>(std::lround(std::min(share, 1.0) * width)) : 0;
}

std::string draw_bar(const TimeSplit& time, Style style) {
  std::string bar;
  double so_far = 0;
  int drawn = 0;
  for (const BarPart& part : kParts) {
    so_far += part.share(time);
    const int upto = &part == &kParts.back() ? kStageBarWidth : std::max(cells(so_far, kStageBarWidth), drawn);
    bar += style(part.ink, repeat(part.glyph, upto - drawn));
    drawn = upto;
  }
  return bar;
}

std::string draw_legend(Style style) {
  std::string legend;
  for (const BarPart& part : kParts) legend += "  " + style(part.ink, part.glyph) + ' ' + style(Ink::dim, part.label);
  return legend;
}

std::string three_digits(double value) {
  return value >= 1e7 ? std::format("{:.1e}", value)
                      : std::format("{:.{}f}", value, value >= 100 ? 0 : (value >= 1 ? 1 : 3));
}

std::string draw_stage(const StageReport& stage, bool is_limit, Style style) {
  const std::string count = stage.replicas > 1 ? std::format(" ×{}", stage.replicas) : "";
  const std::size_t room = kNameWidth - std::min(display_width(count), kNameWidth - 2);
  const std::string name =
      fit(fit(stage.name, std::clamp<std::size_t>(display_width(printable(stage.name)), 1, room)) + count, kNameWidth);
  return std::format("{} {} {:>10} {:>8} {:>6.2f}", is_limit ? style(Ink::bold, "▶ " + name) : "  " + name,
                     draw_bar(stage.time, style), stage.items ? std::to_string(*stage.items) : "-",
                     stage.busy_ms_per_item ? three_digits(*stage.busy_ms_per_item) : "-", stage.cores_used);
}

std::string draw_channel(const ChannelReport& channel, Style style) {
  std::string fill = std::format("unbounded, {} waiting on average", three_digits(channel.mean_depth));
  if (channel.mean_fill_pct) {
    const int full = cells(*channel.mean_fill_pct / 100, kGaugeWidth);
    fill = std::format("[{}{}] {:.0f}% full of {}", repeat("#", full), repeat(" ", kGaugeWidth - full),
                       *channel.mean_fill_pct, channel.capacity.value_or(0));
  }
  const std::string to = channel.consumers.empty() ? channel.name : "to " + join(channel.consumers, ", ");
  return style(Ink::dim, std::format("   ↓ {} {}", fit(to, kNameWidth - 3), fill));
}

// The busiest that fit, in their order. A thread that only looked on is left out.
std::vector<const StageReport*> choose_stages(const Report& report, std::size_t most, std::size_t& left_out) {
  std::vector<const StageReport*> stages;
  for (const StageReport& stage : report.stages) {
    if (stage.name == report.verdict.stage || stage.pressure || stage.items || stage.cores_used >= 0.02 ||
        (stage.time.busy() >= 0.5 && !stage.background) || !report.verdict.stage) {
      stages.push_back(&stage);
    }
  }
  if (stages.size() <= most) return stages;
  std::ranges::stable_sort(stages, std::greater{}, [&](const StageReport* stage) {
    return std::pair{stage->name == report.verdict.stage, stage->time.busy() + stage->cores_used};
  });
  left_out = stages.size() - (most - 1);
  stages.resize(most - 1);
  std::ranges::sort(stages);
  return stages;
}

// Those at the limiting stage, then the fullest.
std::vector<const ChannelReport*> choose_channels(const Report& report, const std::vector<const StageReport*>& stages,
                                                  std::size_t most) {
  std::vector<const ChannelReport*> channels;
  for (const ChannelReport& channel : report.channels) {
    if (!channel.producers.empty() && std::ranges::contains(stages, channel.producers.back(), &StageReport::name))
      channels.push_back(&channel);
  }
  std::ranges::stable_sort(channels, std::greater{}, [&](const ChannelReport* channel) {
    const std::string limit = report.verdict.stage.value_or("");
    return std::pair{
        std::ranges::contains(channel->producers, limit) || std::ranges::contains(channel->consumers, limit),
        channel->pressure_fill_pct};
  });
  channels.resize(std::min(channels.size(), most));
  return channels;
}

}  // namespace

Lines draw_stages(const Report& report, std::size_t rows, Style style) {
  const std::size_t body = std::max<std::size_t>(rows, 4) - 2;
  std::size_t left_out = 0;
  const auto stages = choose_stages(report, body, left_out);
  if (stages.empty()) return {};
  const auto channels = choose_channels(report, stages, left_out > 0 ? 0 : body - stages.size());

  Lines lines{style(Ink::dim, std::format("  {:<{}} {:<{}} {:>10} {:>8} {:>6}", "stage", kNameWidth,
                                          "where its time went", kStageBarWidth, "items", "ms/item", "cores"))};
  for (const StageReport* stage : stages) {
    lines.push_back(draw_stage(*stage, stage->name == report.verdict.stage, style));
    for (const ChannelReport& channel : report.channels) {
      if (std::ranges::contains(channels, &channel) && channel.producers.back() == stage->name)
        lines.push_back(draw_channel(channel, style));
    }
  }
  if (left_out > 0) lines.push_back(style(Ink::dim, std::format("  and {} more stages: see report --json", left_out)));
  lines.push_back(draw_legend(style));
  return lines;
}

}  // namespace stallwatch
