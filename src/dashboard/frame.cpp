#include "dashboard/frame.hpp"

#include <format>
#include <ftxui/screen/screen.hpp>
#include <ftxui/screen/string.hpp>

#include "base/text.hpp"
#include "dashboard/views.hpp"
#include "view/explanation.hpp"
#include "view/machine.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

constexpr Size kSmallest{.columns = 40, .rows = 12};

Element draw_welcome() {
  return vbox({label("No runs yet.") | bold, label(""), label("Record a job     stallwatch run -- python train.py"),
               label("Follow its logs  stallwatch import --follow FOLDER"), label("See an example   stallwatch demo"),
               label("Or press r to start the job in stallwatch.toml.")}) |
         center;
}

Element draw_help(const Scene& scene, Size size, Marks& marks) {
  constexpr std::array<std::pair<const char*, const char*>, 16> kKeys{{
      {"↑ ↓  j k", "select a run; Home and End go to the ends"},
      {"f  Enter", "follow it (●): it stays in view while the selection moves"},
      {"Space", "lay it over the followed run's charts (+)"},
      {"1 to 4  Tab", "Training, Pipeline, System, Metrics"},
      {"PgUp PgDn", "scroll"},
      {"[ ]  /", "the metric before or after; filter their names"},
      {"+ -  ← →  0", "zoom; pan; show all steps"},
      {"l  m", "log axis; more smoothing"},
      {"r", "start the job in stallwatch.toml"},
      {"a", "start the selected run again"},
      {"s", "stop the selected run, after asking"},
      {"Mouse", "click a run, view or metric; the wheel zooms a chart"},
      {"Esc", "clear the filter, zoom and overlays"},
      {"q  Ctrl-C", "quit; jobs go on"},
      {"", ""},
      {"×  •", "in a chart: NaN or infinity; an evaluation"},
  }};
  Elements rows;
  for (const auto& [keys, meaning] : kKeys) rows.push_back(hbox({label("  "), label(keys, 14) | bold, label(meaning)}));
  return scrolled(std::move(rows), scene.controls.scroll, size.rows, marks);
}

Element draw_tabs(const Scene& scene, Marks& marks) {
  constexpr std::array kNames{"Training", "Pipeline", "System", "Metrics"};
  Elements tabs{label("─") | dim};
  for (std::size_t at = 0; at < kNames.size(); ++at) {
    const bool is_open = at == static_cast<std::size_t>(scene.tab()) && !scene.controls.shows_help;
    const Element tab = label(std::format("{}{} {}{}", is_open ? '[' : ' ', at + 1,
                                          is_open || scene.size.columns >= 50 ? kNames[at] : "", is_open ? ']' : ' '));
    tabs.push_back(
        marks.mark(is_open ? tab | bold | color(Color::Blue) : tab, Target::Kind::tab, std::to_string(at + 1)));
  }
  const std::string name = ' ' + printable(scene.controls.shown()) + ' ';
  const int room = std::min(static_cast<int>(display_width(name)), scene.size.columns - 50);
  tabs.insert(tabs.end(), {separatorCharacter("─") | dim | flex, room > 2 ? label(name, room) | bold : emptyElement(),
                           label("─") | dim});
  return hbox(std::move(tabs));
}

Element draw_run(const Scene& scene, Size size, Marks& marks) {
  if (scene.shown() == nullptr) {
    const RunView* run = scene.find(scene.controls.shown());
    return paragraph(run != nullptr && !run->trouble.empty() ? run->trouble : "Reading…", size.columns - 4, 3) | center;
  }
  const Finding& verdict = scene.shown()->report->verdict;
  const Lines summary = wrap(explain_verdict(*scene.shown()->report).summary +
                                 (verdict.confidence == Confidence::low ? " (Low confidence.)" : ""),
                             static_cast<std::size_t>(size.columns - 3), 2);
  Elements rows;
  for (const std::string& line : summary)
    rows.push_back(label("  " + line) | bold |
                   color(!is_about_speed(verdict.cause) ? Color(Color::Red) : Color::Default));
  const auto& machine = scene.shown()->report->run.machine;
  if (machine && !machine->has_job_started) rows.clear();
  for (const std::string& line :
       wrap(describe_machine(*scene.shown()->report), static_cast<std::size_t>(size.columns - 3), 3))
    rows.push_back(label("  " + line) | color(machine->trouble.empty() ? Color::Cyan : Color::Red));
  size.rows -= static_cast<int>(rows.size());
  constexpr std::array kViews{draw_training, draw_pipeline, draw_system, draw_metrics};
  rows.push_back(sized(kViews[static_cast<std::size_t>(scene.tab())](scene, size, marks), size));
  return vbox(std::move(rows));
}

Elements draw_footer(const Scene& scene) {
  const Controls& controls = scene.controls;
  if (!controls.question.empty() || !controls.notice.empty()) {
    const bool asks = !controls.question.empty();
    Lines lines = wrap(asks ? controls.question : controls.notice, static_cast<std::size_t>(scene.size.columns - 8), 4);
    if (asks && !lines.empty()) lines.back() += " [y/n]";
    Elements rows;
    for (const std::string& line : lines) rows.push_back(label(' ' + line, scene.size.columns) | inverted);
    return rows;
  }
  if (controls.is_typing)
    return {hbox(
        {label(" Filter: " + controls.filter), label(" ") | inverted, label("  Enter keeps it, Esc clears it") | dim})};
  const char* keys =
      scene.names.empty()   ? "?:help q:quit r:start"
      : controls.shows_help ? "?:back q:quit"
      : scene.tab() == Tab::metrics
          ? "?:help q:quit []:metric /:filter +-:zoom l:log m:smooth Space:overlay ←→:pan f:follow"
          : "?:help q:quit ↑↓:run Tab:view f:follow r:start a:again s:stop Space:overlay +-:zoom l:log m:smooth";
  Elements hints;
  std::size_t width = 0;
  for (const std::string_view hint : split(keys, " ")) {
    width += display_width(hint) + 2;
    if (std::cmp_greater(width, scene.size.columns)) break;
    hints.push_back(label(' ' + std::string(hint.substr(0, hint.find(':')))) | bold);
    hints.push_back(label(' ' + std::string(hint.substr(hint.find(':') + 1)) + ' ') | dim);
  }
  return {hbox(std::move(hints))};
}

Element draw_all(const Scene& scene, Marks& marks) {
  if (scene.size.columns < kSmallest.columns || scene.size.rows < kSmallest.rows)
    return paragraph(std::format("Too small: top needs {}x{}.", kSmallest.columns, kSmallest.rows), scene.size.columns,
                     4);
  Elements footer = draw_footer(scene);
  Elements rows{draw_runs(scene, marks)};
  if (!scene.names.empty()) rows.push_back(draw_tabs(scene, marks));
  const Size body{.columns = scene.size.columns,
                  .rows = scene.size.rows - static_cast<int>(scene.list_rows() + rows.size() + footer.size())};
  rows.push_back(sized(scene.controls.shows_help ? draw_help(scene, body, marks)
                       : scene.names.empty()     ? draw_welcome()
                                                 : draw_run(scene, body, marks),
                       body));
  rows.push_back(vbox(std::move(footer)));
  return vbox(std::move(rows));
}

// Each row stands alone and ends at its last mark, so that only those that have changed need be sent.
std::string paint_row(const Screen& screen, int y, Paint paint) {
  const Pixel plain;
  const Pixel* last = &plain;
  std::string row;
  std::size_t inked = 0;
  for (int x = 0; x < screen.dimx(); ++x) {
    const Pixel& pixel = screen.PixelAt(x, y);
    const bool is_blank =
        (pixel.character.empty() || pixel.character == " ") && (!pixel.inverted || paint == Paint::text);
    const bool differs = pixel.inverted != last->inverted ||
                         (!is_blank && (pixel.bold != last->bold || pixel.dim != last->dim ||
                                        (paint == Paint::colour && pixel.foreground_color != last->foreground_color)));
    if (paint != Paint::text && differs) {
      row.append("\x1b[0")
          .append(pixel.bold ? ";1" : "")
          .append(pixel.dim ? ";2" : "")
          .append(pixel.inverted ? ";7" : "");
      row.append(paint == Paint::colour ? ';' + pixel.foreground_color.Print(false) : "").push_back('m');
      last = &pixel;
    }
    const bool is_cut = pixel.character.size() > 2 && string_width(pixel.character) == 2 && ++x == screen.dimx();
    row += pixel.character.empty() || is_cut ? " " : pixel.character;
    if (!is_blank) inked = row.size();
  }
  row.resize(inked);
  return paint == Paint::text ? row : row + "\x1b[0m";
}

}  // namespace

Picture draw_frame(const Scene& scene, Paint paint) {
  Marks marks;
  Screen screen(scene.size.columns, scene.size.rows);
  Render(screen, draw_all(scene, marks));
  Picture picture{.targets = marks.targets(), .most_scroll = marks.most_scroll};
  for (int y = 0; y < screen.dimy(); ++y) picture.rows.push_back(paint_row(screen, y, paint));
  return picture;
}

}  // namespace stallwatch::dashboard
