#include "dashboard/chart.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <numeric>
#include <ranges>

#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

constexpr int kGutter = 10;

using Columns = std::vector<Bucket>;

Columns gather(const Curve& curve, StepRange steps, int count) {
  Columns columns(static_cast<std::size_t>(count));
  const double length = std::max(static_cast<double>(steps.last) - static_cast<double>(steps.first), 1.0);
  for (const Bucket& bucket : curve.buckets()) {
    if (bucket.last_step < steps.first || bucket.first_step > steps.last) continue;
    const double middle = std::midpoint(static_cast<double>(bucket.first_step), static_cast<double>(bucket.last_step));
    const double place = std::clamp((middle - static_cast<double>(steps.first)) / length, 0.0, 1.0);
    columns[static_cast<std::size_t>(std::lround(place * (count - 1)))].merge(bucket);
  }
  return columns;
}

class Scale {
 public:
  Scale(const std::vector<Columns>& all, const Axes& axes) : is_log_(axes.is_log) {
    for (const Bucket& column : all | std::views::join) {
      for (const double value : {column.min, column.mean, column.max}) {
        if (column.finite == 0 || (is_log_ && value <= 0)) continue;
        low_ = std::min(low_, along(value));
        high_ = std::max(high_, along(value));
      }
    }
    if (axes.is_of_time) low_ = 0;
  }

  [[nodiscard]] bool is_empty() const { return low_ > high_; }
  [[nodiscard]] bool is_flat() const { return low_ == high_; }
  // Returns 0 at the bottom and 1 at the top. Values are halved so that the largest ones do not overflow.
  [[nodiscard]] double height_of(double value) const {
    if (is_log_ && value <= 0) return 0;
    const double span = (high_ / 2) - (low_ / 2);
    return span > 0 ? std::clamp(((along(value) / 2) - (low_ / 2)) / span, 0.0, 1.0) : 0.5;
  }
  [[nodiscard]] double value_at(double height) const {
    const double place = std::lerp(low_, high_, height);
    return is_log_ ? std::pow(10, place) : place;
  }

 private:
  [[nodiscard]] double along(double value) const { return is_log_ ? std::log10(value) : value; }

  bool is_log_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

class Painter {
 public:
  Painter(const Scale& scale, Size size) : canvas(2 * size.columns, 4 * size.rows), scale_(scale) {}

  void draw_line(const Columns& columns, const Canvas::Stylizer& style) {
    std::optional<std::pair<int, const Bucket*>> before;
    for (int x = 0; x < std::ssize(columns); ++x) {
      const Bucket& column = columns[static_cast<std::size_t>(x)];
      if (column.finite == 0) {
        if (column.nonfinite > 0) before.reset();
        continue;
      }
      canvas.DrawPointLine(x, y_of(column.min), x, y_of(column.max), style);
      if (before) {
        const double from = std::clamp(column.mean, before->second->min, before->second->max);
        canvas.DrawPointLine(before->first, y_of(from), x, y_of(std::clamp(from, column.min, column.max)), style);
      }
      before = {x, &column};
    }
  }

  // Markers fill whole cells, and so cover a line's dots.
  void draw_marks(const Columns& columns, bool as_dots, Color colour) {
    for (int x = 0; x < std::ssize(columns); ++x) {
      const Bucket& column = columns[static_cast<std::size_t>(x)];
      for (const double value : {column.min, column.max}) {
        if (as_dots && column.finite > 0) canvas.DrawText(x, y_of(value), "•", colour);
      }
      if (column.nonfinite > 0) canvas.DrawText(x, 0, "×", Color::Red);
    }
  }

  // A number tells lines apart when there is no colour.
  void number(const Columns& columns, std::size_t number, Color colour) {
    const auto last = std::ranges::find_last_if(columns, [](const Bucket& column) { return column.finite > 0; });
    if (last.empty()) return;
    // The number goes one cell past the line's end, so that it hides none of it.
    canvas.DrawText(static_cast<int>(last.begin() - columns.begin()) + 2, y_of(last.front().mean),
                    std::to_string(number), colour);
  }

  Canvas canvas;

 private:
  [[nodiscard]] int y_of(double value) const {
    return static_cast<int>(std::lround((1 - scale_.height_of(value)) * (canvas.height() - 1)));
  }

  const Scale& scale_;
};

// Returns an exponential moving average, corrected for its bias towards 0 at the start.
Columns smooth(Columns columns, double weight) {
  double sum = 0;
  double total = 0;
  for (Bucket& column : columns) {
    if (column.finite == 0) continue;
    sum = (weight * sum) + ((1 - weight) * column.mean);
    total = (weight * total) + (1 - weight);
    column.min = column.max = column.mean = sum / total;
  }
  return columns;
}

Element draw_values(const Scale& scale, int rows) {
  const int gaps = std::max((rows - 1) / 4, 1);
  Elements ticks;
  for (int row = 0; row < rows; ++row) {
    const double height = rows > 1 ? 1 - (row / (rows - 1.0)) : 1;
    const bool is_marked =
        scale.is_flat() ? row == rows / 2 : std::lround(std::round((1 - height) * gaps) * (rows - 1) / gaps) == row;
    const bool shows = is_marked && !scale.is_empty();
    ticks.push_back(label(std::format("{:>{}.{}}{}", shows ? format_value(scale.value_at(height)) : "", kGutter - 1,
                                      kGutter + 1, shows ? "┤" : "│")));
  }
  return vbox(std::move(ticks)) | dim | ftxui::size(WIDTH, GREATER_THAN, kGutter);
}

// Returns the smallest round number that is at least `least`.
double round_gap(double least, bool is_of_time) {
  constexpr std::array kSeconds{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400};
  const auto* seconds = std::ranges::lower_bound(kSeconds, least / 1000);
  if (is_of_time && seconds != kSeconds.end()) return 1000.0 * *seconds;
  const double unit = is_of_time ? 1000.0 * kSeconds.back() : 1;
  const double decade = unit * std::pow(10, std::floor(std::log10(std::max(least / unit, 1.0))));
  return decade * (least <= decade ? 1 : least <= 2 * decade ? 2 : least <= 5 * decade ? 5 : 10);
}

// Labels both ends, and round steps between them where there is room.
Element draw_steps(StepRange steps, const Axes& axes, int width) {
  const auto first = static_cast<double>(steps.first);
  const double length = static_cast<double>(steps.last) - first;
  std::string line(static_cast<std::size_t>(width), ' ');
  const auto write = [&](double step) {
    const std::string text = axes.is_of_time ? format_clock(step / 1000) : std::format("{:.0f}", step);
    const auto size = static_cast<double>(text.size());
    const auto at = static_cast<std::size_t>(
        std::max(std::min((ratio(step - first, length) * width) - (size / 2), width - size), 0.0));
    if (trim(std::string_view(line).substr(at - std::min<std::size_t>(at, 2), text.size() + 4)).empty())
      line.replace(at, text.size(), text);
  };
  write(first);
  write(first + length);
  const double gap = round_gap(length * 14 / width, axes.is_of_time);
  for (int tick = 1; tick < length / gap + 1; ++tick)
    write(std::min((std::floor(first / gap) + tick) * gap, first + length));
  return label(std::string(kGutter, ' ') + line) | dim;
}

Element draw_legend(const std::string& title, const std::vector<Plot>& plots, const Axes& axes, bool is_numbered,
                    bool has_nonfinite, int width) {
  std::string modes = has_nonfinite ? "  × NaN" : "";
  if (axes.is_log) modes += "  log";
  if (axes.smoothing > 0) modes += std::format("  smooth {}", axes.smoothing);
  if (axes.steps) modes += "  zoomed";
  const std::string lead = title.empty() ? "" : "  " + title;
  const int room =
      (width - static_cast<int>(display_width(printable(lead + modes)))) / std::max(static_cast<int>(plots.size()), 1);
  Elements legend{label(lead) | bold};
  for (std::size_t at = 0; at < plots.size(); ++at) {
    const std::string text = std::format("  {} {}",
                                         plots[at].as_dots ? "•"
                                         : is_numbered     ? std::to_string(at + 1)
                                                           : "─",
                                         plots[at].label);
    legend.push_back(label(text, std::min(static_cast<int>(display_width(printable(text))), room)) |
                     color(kColours[at % kColours.size()]));
  }
  legend.insert(legend.end(), {filler(), label(modes) | dim});
  return hbox(std::move(legend));
}

}  // namespace

Element draw_chart(const std::string& title, const std::vector<Plot>& plots, const Axes& axes, Size size,
                   HitMap* hit_map) {
  const Size area{.columns = std::max(size.columns - kGutter - 1, 4), .rows = std::max(size.rows - 2, 1)};
  const bool is_numbered = std::ranges::count(plots, false, &Plot::as_dots) > 1;
  StepRange steps{.first = INT64_MAX, .last = INT64_MIN};
  for (const Plot& plot : plots) {
    if (plot.curve->buckets().empty()) continue;
    steps = {std::min(steps.first, plot.curve->steps().first), std::max(steps.last, plot.curve->steps().last)};
  }
  if (steps.first > steps.last) steps = {0, 0};
  if (const auto& zoom = axes.steps)
    steps = {zoom->first, zoom->last == StepRange{}.last ? std::max(steps.last, zoom->first) : zoom->last};
  std::vector<Columns> all;
  all.reserve(plots.size());
  for (const Plot& plot : plots) all.push_back(gather(*plot.curve, steps, 2 * (area.columns - (is_numbered ? 1 : 0))));
  const Scale scale(all, axes);
  Painter painter(scale, area);
  const auto in = [](Color colour, bool is_dim) {
    return [=](Pixel& pixel) {
      pixel.foreground_color = colour;
      pixel.dim = is_dim;
    };
  };
  for (const bool is_smoothed : {false, true}) {
    for (std::size_t at = plots.size(); at-- > 0;) {
      if (plots[at].as_dots || (is_smoothed && axes.smoothing == 0)) continue;
      const bool is_faint = !is_smoothed && axes.smoothing > 0;
      painter.draw_line(is_smoothed ? smooth(all[at], axes.smoothing) : all[at],
                        in(is_faint ? Color::Default : Color(kColours[at % kColours.size()]), is_faint));
    }
  }
  for (std::size_t at = 0; at < plots.size(); ++at) {
    if (is_numbered && !plots[at].as_dots) painter.number(all[at], at + 1, kColours[at % kColours.size()]);
    painter.draw_marks(all[at], plots[at].as_dots, kColours[at % kColours.size()]);
  }
  const bool has_nonfinite =
      std::ranges::any_of(all | std::views::join, [](const Bucket& column) { return column.nonfinite > 0; });
  Element dots = canvas(std::move(painter.canvas));
  if (hit_map != nullptr) dots = hit_map->mark(dots, Target::Kind::chart);
  return sized(vbox({draw_legend(title, plots, axes, is_numbered, has_nonfinite, size.columns - 1),
                     hbox({draw_values(scale, area.rows), dots}), draw_steps(steps, axes, area.columns)}),
               size);
}

Element draw_tracks(const std::string& title, const Tracks& tracks, Size size) {
  std::vector<Plot> plots;
  for (const auto& [name, curve] : tracks) plots.push_back({.label = name, .curve = &curve});
  return draw_chart(title, plots, {.is_of_time = true}, size);
}

// A cell shows its greatest value.
Element draw_sparkline(const Curve& curve, int width) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const Columns columns = gather(curve, curve.steps(), std::max(width, 1));
  const Scale scale({columns}, {});
  std::string line;
  const char* glyph = " ";
  for (const Bucket& column : columns) {
    if (column.finite > 0)
      glyph = kBars[static_cast<std::size_t>(std::lround(scale.height_of(column.max) * (kBars.size() - 1)))];
    line += column.nonfinite > 0 ? "×" : glyph;
  }
  return label(line) | color(Color::Cyan);
}

}  // namespace stallwatch::dashboard
