#include "dashboard/parts.hpp"

#include <cmath>
#include <format>

#include "base/text.hpp"

namespace stallwatch::dashboard {
namespace {

Element with_style(Ink ink, Element element) {
  switch (ink) {
    case Ink::bold: return ftxui::bold(std::move(element));
    case Ink::dim: return ftxui::dim(std::move(element));
    default: return ftxui::color(static_cast<Color::Palette16>(static_cast<int>(ink) - 30), std::move(element));
  }
}

}  // namespace

Element HitMap::mark(Element element, Target::Kind kind, std::string name) {
  return std::move(element) |
         ftxui::reflect(areas_.emplace_back(Target{.kind = kind, .name = std::move(name)}, ftxui::Box{}).second);
}

std::vector<Target> HitMap::targets() const {
  std::vector<Target> all;
  all.reserve(areas_.size());
  for (const auto& [target, box] : areas_)
    all.push_back({target.kind, target.name, box.x_min, box.x_max, box.y_min, box.y_max});
  return all;
}

Element label(std::string_view text) { return ftxui::text(printable(text)); }

Element label(std::string_view text, int width) {
  return ftxui::text(fit(text, static_cast<std::size_t>(std::max(width, 1)))) |
         ftxui::size(ftxui::WIDTH, ftxui::EQUAL, width);
}

Element paragraph(std::string_view text, int width, int most_rows) {
  Elements rows;
  for (const std::string& line : wrap(text, static_cast<std::size_t>(width), static_cast<std::size_t>(most_rows)))
    rows.push_back(label(line));
  return ftxui::vbox(std::move(rows));
}

Elements styled(const Lines& lines) {
  Elements rows;
  for (const std::string& line : lines) {
    Elements pieces;
    for (std::string_view piece : split(line, "\x1b")) {
      const bool has_style = piece.data() != line.data();
      const auto ink = has_style ? parse_integer(piece.substr(1, piece.find('m') - 1)).value_or(0) : 0;
      if (has_style) piece.remove_prefix(piece.find('m') + 1);
      pieces.push_back(ink != 0 ? with_style(static_cast<Ink>(ink), label(piece)) : label(piece));
    }
    rows.push_back(ftxui::hbox(std::move(pieces)) | ftxui::size(ftxui::HEIGHT, ftxui::EQUAL, 1));
  }
  return rows;
}

Element heading(std::string_view text) { return label("  " + std::string(text)) | ftxui::dim; }

Element bar(double share, int width, bool is_a_limit) {
  const auto full = std::lround((share > 0 ? std::min(share, 1.0) : 0) * width);
  std::array<std::string, 2> parts;
  for (int cell = 0; cell < width; ++cell) parts[cell < full ? 0 : 1] += cell < full ? "█" : "░";
  return ftxui::hbox({label(parts[0]) | ftxui::color(is_a_limit && share > 0.9 ? Color::Red : Color::Green),
                      label(parts[1]) | ftxui::dim});
}

Element sized(Element element, Size size) {
  return std::move(element) | ftxui::size(ftxui::WIDTH, ftxui::EQUAL, size.columns) |
         ftxui::size(ftxui::HEIGHT, ftxui::EQUAL, size.rows);
}

Element scrolled(Elements rows, int scroll, int height, HitMap& hit_map) {
  const int count = static_cast<int>(rows.size());
  if (count <= height || height < 2) return ftxui::vbox(std::move(rows));
  hit_map.most_scroll = count - (height - 1);
  const int first = std::min(scroll, hit_map.most_scroll);
  Elements seen(rows.begin() + first, rows.begin() + first + height - 1);
  seen.push_back(
      heading(std::format("rows {} to {} of {}; PgUp and PgDn scroll", first + 1, first + height - 1, count)));
  return ftxui::vbox(std::move(seen));
}

std::string format_value(double value) {
  if (std::isnan(value)) return "NaN";
  const double size = std::abs(value);
  return size >= 1e4 && size < 1e7 ? std::format("{:.0f}", value)
         : size > 0 && size < 1e-3 ? std::format("{:.2e}", value)
                                   : std::format("{:.4g}", value);
}

std::string format_clock(double seconds) {
  const std::int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  if (whole >= 86400) return std::format("{}d {:02}:{:02}", whole / 86400, whole / 3600 % 24, whole / 60 % 60);
  return std::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace stallwatch::dashboard
