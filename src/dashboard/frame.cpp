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
               label("Import its logs  stallwatch import --follow FOLDER"), label("See an example   stallwatch demo"),
               label("Or press r to start the job in stallwatch.toml.")}) |
         center;
}

Element draw_help(const State& state, Size size, HitMap& hit_map) {
  constexpr std::array<std::pair<const char*, const char*>, 16> kKeys{{
      {"↑ ↓  j k", "select a run; Home and End select the first and last"},
      {"f  Enter", "follow the run (●): keep showing it while the selection moves"},
      {"Space", "overlay the run on the followed run's charts (+)"},
      {"1 to 5  Tab", "Training, Pipeline, System, Metrics, Profile"},
      {"PgUp PgDn", "scroll"},
      {"[ ]  /", "previous or next metric; filter metrics by name"},
      {"+ -  ← →  0", "zoom; pan; show all steps"},
      {"l  m", "log scale; change the smoothing"},
      {"r", "start the job in stallwatch.toml"},
      {"a", "rerun the selected run"},
      {"s", "stop the selected run (asks first)"},
      {"Mouse", "click a run, view or metric; the wheel zooms a chart"},
      {"Esc", "clear the filter, zoom and overlays"},
      {"q  Ctrl-C", "quit; jobs keep running"},
      {"", ""},
      {"×  •", "in a chart: NaN or infinity; an evaluation"},
  }};
  Elements rows;
  for (const auto& [keys, meaning] : kKeys) rows.push_back(hbox({label("  "), label(keys, 14) | bold, label(meaning)}));
  return scrolled(std::move(rows), state.controls.scroll, size.rows, hit_map);
}

Element draw_tabs(const State& state, HitMap& hit_map) {
  constexpr std::array kNames{"Training", "Pipeline", "System", "Metrics", "Profile"};
  Elements tabs{label("─") | dim};
  for (std::size_t at = 0; at < kNames.size(); ++at) {
    const bool is_open = at == static_cast<std::size_t>(state.tab()) && !state.controls.shows_help;
    const Element tab = label(std::format("{}{} {}{}", is_open ? '[' : ' ', at + 1,
                                          is_open || state.size.columns >= 61 ? kNames[at] : "", is_open ? ']' : ' '));
    tabs.push_back(
        hit_map.mark(is_open ? tab | bold | color(Color::Blue) : tab, Target::Kind::tab, std::to_string(at + 1)));
  }
  const std::string name = ' ' + printable(state.controls.shown()) + ' ';
  const int room = std::min(static_cast<int>(display_width(name)), state.size.columns - 61);
  tabs.insert(tabs.end(), {separatorCharacter("─") | dim | flex, room > 2 ? label(name, room) | bold : emptyElement(),
                           label("─") | dim});
  return hbox(std::move(tabs));
}

Element draw_run(const State& state, Size size, HitMap& hit_map) {
  if (state.shown() == nullptr) {
    const RunView* run = state.find(state.controls.shown());
    return paragraph(run != nullptr && !run->error.empty() ? run->error : "Reading…", size.columns - 4, 3) | center;
  }
  const Finding& verdict = state.shown()->report->verdict;
  const Report& report = *state.shown()->report;
  // The training view shows the error with its own line breaks, so the headline does not repeat it there.
  const bool is_error_below = verdict.cause == Cause::failed && !verdict.target && state.tab() == Tab::training &&
                              find_fatal_error(report) != nullptr;
  const std::string headline = is_error_below ? "The job failed." : explain_verdict(report).summary;
  const Lines summary = wrap(headline + (verdict.confidence == Confidence::low ? " (Low confidence.)" : ""),
                             static_cast<std::size_t>(size.columns - 3), 2);
  Elements rows;
  for (const std::string& line : summary)
    rows.push_back(label("  " + line) | bold |
                   color(!is_about_speed(verdict.cause) ? Color(Color::Red) : Color::Default));
  const auto& machine = state.shown()->report->run.machine;
  if (machine && !machine->has_job_started) rows.clear();
  for (const std::string& line :
       wrap(describe_machine(*state.shown()->report), static_cast<std::size_t>(size.columns - 3), 3))
    rows.push_back(label("  " + line) | color(machine->trouble.empty() ? Color::Cyan : Color::Red));
  size.rows -= static_cast<int>(rows.size());
  constexpr std::array kViews{draw_training, draw_pipeline, draw_system, draw_metrics, draw_profile_view};
  rows.push_back(sized(kViews[static_cast<std::size_t>(state.tab())](state, size, hit_map), size));
  return vbox(std::move(rows));
}

Elements draw_footer(const State& state) {
  const Controls& controls = state.controls;
  if (!controls.question.empty() || !controls.notice.empty()) {
    const bool asks = !controls.question.empty();
    Lines lines = wrap(asks ? controls.question : controls.notice, static_cast<std::size_t>(state.size.columns - 8), 4);
    if (asks && !lines.empty()) lines.back() += " [y/n]";
    Elements rows;
    for (const std::string& line : lines) rows.push_back(label(' ' + line, state.size.columns) | inverted);
    return rows;
  }
  if (controls.is_typing)
    return {hbox(
        {label(" Filter: " + controls.filter), label(" ") | inverted, label("  Enter applies, Esc clears") | dim})};
  const char* keys =
      state.names.empty()   ? "?:help q:quit r:start"
      : controls.shows_help ? "?:back q:quit"
      : state.tab() == Tab::metrics
          ? "?:help q:quit []:metric /:filter +-:zoom l:log m:smooth Space:overlay ←→:pan f:follow"
          : "?:help q:quit ↑↓:run Tab:view f:follow r:start a:rerun s:stop Space:overlay +-:zoom l:log m:smooth";
  Elements hints;
  std::size_t width = 0;
  for (const std::string_view hint : split(keys, " ")) {
    width += display_width(hint) + 2;
    if (std::cmp_greater(width, state.size.columns)) break;
    hints.push_back(label(' ' + std::string(hint.substr(0, hint.find(':')))) | bold);
    hints.push_back(label(' ' + std::string(hint.substr(hint.find(':') + 1)) + ' ') | dim);
  }
  return {hbox(std::move(hints))};
}

Element draw_all(const State& state, HitMap& hit_map) {
  if (state.size.columns < kSmallest.columns || state.size.rows < kSmallest.rows)
    return paragraph(std::format("Terminal too small: top needs {}x{}.", kSmallest.columns, kSmallest.rows),
                     state.size.columns, 4);
  Elements footer = draw_footer(state);
  Elements rows{draw_runs(state, hit_map)};
  if (!state.names.empty()) rows.push_back(draw_tabs(state, hit_map));
  const Size body{.columns = state.size.columns,
                  .rows = state.size.rows - static_cast<int>(state.list_rows() + rows.size() + footer.size())};
  rows.push_back(sized(state.controls.shows_help ? draw_help(state, body, hit_map)
                       : state.names.empty()     ? draw_welcome()
                                                 : draw_run(state, body, hit_map),
                       body));
  rows.push_back(vbox(std::move(footer)));
  return vbox(std::move(rows));
}

// Each row resets its own style and has no trailing blanks, so a changed row can be sent by itself.
std::string render_row(const Screen& screen, int y, ColourMode mode) {
  const Pixel plain;
  const Pixel* last = &plain;
  std::string row;
  std::size_t visible_size = 0;
  for (int x = 0; x < screen.dimx(); ++x) {
    const Pixel& pixel = screen.PixelAt(x, y);
    const bool is_blank =
        (pixel.character.empty() || pixel.character == " ") && (!pixel.inverted || mode == ColourMode::text);
    const bool differs =
        pixel.inverted != last->inverted ||
        (!is_blank && (pixel.bold != last->bold || pixel.dim != last->dim ||
                       (mode == ColourMode::colour && pixel.foreground_color != last->foreground_color)));
    if (mode != ColourMode::text && differs) {
      row.append("\x1b[0")
          .append(pixel.bold ? ";1" : "")
          .append(pixel.dim ? ";2" : "")
          .append(pixel.inverted ? ";7" : "");
      row.append(mode == ColourMode::colour ? ';' + pixel.foreground_color.Print(false) : "").push_back('m');
      last = &pixel;
    }
    const bool is_cut = pixel.character.size() > 2 && string_width(pixel.character) == 2 && ++x == screen.dimx();
    row += pixel.character.empty() || is_cut ? " " : pixel.character;
    if (!is_blank) visible_size = row.size();
  }
  row.resize(visible_size);
  return mode == ColourMode::text ? row : row + "\x1b[0m";
}

}  // namespace

RenderedFrame draw_frame(const State& state, ColourMode mode) {
  HitMap hit_map;
  Screen screen(state.size.columns, state.size.rows);
  Render(screen, draw_all(state, hit_map));
  RenderedFrame frame{.targets = hit_map.targets(), .most_scroll = hit_map.most_scroll};
  for (int y = 0; y < screen.dimy(); ++y) frame.rows.push_back(render_row(screen, y, mode));
  return frame;
}

}  // namespace stallwatch::dashboard
