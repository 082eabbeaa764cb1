#include "dashboard/input.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace stallwatch::dashboard {
namespace {

// A zoomed range that reaches the last step grows with new steps.
constexpr std::int64_t kLatest = StepRange{}.last;

// Decodes what follows ESC [ or ESC O.
Input decode_sequence(std::string_view body) {
  static const std::map<std::string_view, const char*> keys{
      {"A", "up"},       {"B", "down"},       {"C", "right"},   {"D", "left"}, {"H", "home"},
      {"F", "end"},      {"1~", "home"},      {"7~", "home"},   {"4~", "end"}, {"8~", "end"},
      {"5~", "page up"}, {"6~", "page down"}, {"Z", "back tab"}};
  if (const auto key = keys.find(body); key != keys.end()) return {.key = key->second};
  const auto mouse = split(body, "<;M");
  if (!body.starts_with('<') || !body.ends_with('M') || mouse.size() != 3) return {};
  const auto place = [&](std::size_t at) {
    return static_cast<int>(std::clamp<std::int64_t>(parse_integer(mouse[at]).value_or(0), 0, 10'000)) - 1;
  };
  return {.key = mouse[0] == "0"    ? "click"
                 : mouse[0] == "64" ? "wheel up"
                 : mouse[0] == "65" ? "wheel down"
                                    : "",
          .column = place(1),
          .row = place(2)};
}

std::string next_to(const std::vector<std::string>& names, const std::string& name, std::ptrdiff_t by) {
  if (names.empty()) return "";
  return names[static_cast<std::size_t>(
      std::clamp(std::ranges::find(names, name) - names.begin() + by, std::ptrdiff_t{0}, std::ssize(names) - 1))];
}

// Scales the view about a place in it, from 0 to 1, and then shifts it by a share of itself.
void move_view(State& state, double factor, double about, double shift = 0) {
  const auto all = state.charted_steps();
  if (!all) return;
  StepRange view = state.controls.zoom.value_or(*all);
  view.last = std::min(view.last, all->last);
  const auto length_of = [](StepRange steps) {
    return static_cast<double>(steps.last) - static_cast<double>(steps.first);
  };
  const double length = std::max(std::round(length_of(view) * factor), 4.0);
  state.controls.zoom.reset();
  if (length >= length_of(*all)) return;
  const double wanted = static_cast<double>(view.first) + ((length_of(view) - length) * about) + (length * shift);
  const std::int64_t first =
      std::llround(std::clamp(wanted, static_cast<double>(all->first), static_cast<double>(all->last) - length));
  const std::int64_t last = first + std::llround(length);
  state.controls.zoom = {first, last < all->last ? last : kLatest};
}

void select(State& state, const std::string& name) {
  Controls& controls = state.controls;
  if (std::exchange(controls.selected, name) != name && controls.followed.empty() && controls.overlaid.empty())
    controls.zoom.reset();
  keep_selection_visible(state, "");
}

void open_tab(State& state, int number) {
  state.controls.tab = static_cast<Tab>((number + kTabs) % kTabs);
  state.controls.scroll = 0;
  state.controls.shows_help = false;
}

void choose_metric(State& state, const std::string& name) {
  state.controls.metric = name;
  state.controls.tab = Tab::metrics;
}

void type(Controls& controls, const std::string& key) {
  std::string& filter = controls.filter;
  if (key == "escape") filter.clear();
  if (key == "enter" || key == "escape") controls.is_typing = false;
  if (key.size() == 1 && filter.size() < 200) filter += key;
  for (bool is_inside = key == "backspace"; is_inside && !filter.empty(); filter.pop_back())
    is_inside = (filter.back() & 0xc0) == 0x80;
}

void point(State& state, const Input& input, const RenderedFrame& frame) {
  const auto target = std::ranges::find_if(frame.targets, [&](const Target& each) {
    return input.column >= each.left && input.column <= each.right && input.row >= each.top && input.row <= each.bottom;
  });
  const int turn = input.key == "wheel up" ? -1 : input.key == "wheel down" ? 1 : 0;
  if (target == frame.targets.end()) {
    state.controls.scroll = std::clamp(state.controls.scroll + turn, 0, frame.most_scroll);
    return;
  }
  switch (target->kind) {
    case Target::Kind::run:
      return select(state, turn == 0 ? target->name : next_to(state.names, state.controls.selected, turn));
    case Target::Kind::tab: return open_tab(state, target->name.front() - '1');
    case Target::Kind::metric:
      return choose_metric(state, turn == 0 ? target->name : next_to(state.metrics(), state.charted_metric(), turn));
    case Target::Kind::chart:
      return move_view(state, std::pow(2, turn),
                       (input.column - target->left) / std::max(1.0 * target->right - target->left, 1.0));
  }
}

void overlay(Controls& controls) {
  if (controls.selected.empty() || controls.overlaid.erase(controls.selected) > 0) return;
  if (controls.overlaid.size() < kMostOverlaid) {
    controls.overlaid.insert(controls.selected);
  } else {
    controls.notice = "At most " + std::to_string(kMostOverlaid) + " runs can be overlaid.";
  }
}

void adjust_chart(State& state, const std::string& key) {
  Controls& controls = state.controls;
  if (key == "+" || key == "=") move_view(state, 0.5, controls.zoom.value_or(StepRange{}).last == kLatest ? 1 : 0.5);
  if (key == "-") move_view(state, 2, 0.5);
  if (key == "left" || key == "right") move_view(state, 1, 0, key == "left" ? -0.25 : 0.25);
  if (key == "0" || key == "escape") controls.zoom.reset();
  if (key == "l") controls.is_log = !controls.is_log;
  if (key == "m")
    controls.smoothing = controls.smoothing == 0     ? 0.6
                         : controls.smoothing == 0.6 ? 0.9
                         : controls.smoothing == 0.9 ? 0.99
                                                     : 0;
  if (key == " ") overlay(controls);
  if (key == "/" || key == "[" || key == "]") {
    const int by = state.tab() != Tab::metrics || key == "/" ? 0 : key == "[" ? -1 : 1;
    controls.tab = Tab::metrics;
    choose_metric(state, next_to(state.metrics(), state.charted_metric(), by));
    controls.is_typing = key == "/";
  }
}

void navigate(State& state, const std::string& key, const RenderedFrame& frame) {
  static const std::map<std::string, std::ptrdiff_t> moves{
      {"up", -1}, {"k", -1}, {"down", 1}, {"j", 1}, {"home", -INT32_MAX}, {"end", INT32_MAX}};
  Controls& controls = state.controls;
  if (moves.contains(key)) select(state, next_to(state.names, controls.selected, moves.at(key)));
  if (key == "f" || key == "enter") controls.followed = controls.followed == controls.selected ? "" : controls.selected;
  if (key.size() == 1 && key >= "1" && key <= "5") open_tab(state, key.front() - '1');
  if (key == "tab" || key == "back tab") open_tab(state, static_cast<int>(state.tab()) + (key == "tab" ? 1 : -1));
  if (key.starts_with("page "))
    controls.scroll =
        std::clamp(controls.scroll + (state.size.rows / (key == "page up" ? -2 : 2)), 0, frame.most_scroll);
  if (key == "?" || (key == "escape" && controls.shows_help)) {
    controls.shows_help = !controls.shows_help;
    controls.scroll = 0;
  } else if (key == "escape") {
    controls.filter.clear();
    controls.overlaid.clear();
  }
}

}  // namespace

std::vector<Input> take_inputs(std::string& bytes) {
  static const std::map<char, const char*> controls{{'\r', "enter"},       {'\n', "enter"},     {'\t', "tab"},
                                                    {'\x7f', "backspace"}, {'\b', "backspace"}, {'\x1b', "escape"}};
  constexpr std::size_t kLongestSequence = 32;
  std::vector<Input> inputs;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    if (rest.starts_with("\x1b[") || rest.starts_with("\x1bO")) {
      const auto* last =
          std::find_if(rest.begin() + 2, rest.end(), [](char byte) { return byte >= '@' && byte <= '~'; });
      if (last == rest.end() && rest.size() < kLongestSequence) break;
      const auto* end = last == rest.end() ? last : last + 1;
      inputs.push_back(decode_sequence({rest.begin() + 2, end}));
      rest = {end, rest.end()};
      continue;
    }
    const bool is_text = static_cast<unsigned char>(rest.front()) >= ' ';
    inputs.push_back({.key = controls.contains(rest.front()) ? controls.at(rest.front())
                                                             : std::string(rest.substr(0, is_text ? 1 : 0))});
    rest.remove_prefix(1);
  }
  bytes.erase(0, bytes.size() - rest.size());
  std::erase_if(inputs, [](const Input& input) { return input.key.empty(); });
  return inputs;
}

Action apply_input(State& state, const Input& input, const RenderedFrame& frame) {
  static const std::map<std::string, Action> actions{
      {"q", Action::quit}, {"r", Action::start_job}, {"a", Action::rerun}, {"s", Action::stop}};
  Controls& controls = state.controls;
  const std::string& key = input.key;
  controls.notice.clear();
  if (!std::exchange(controls.question, "").empty())
    return key == "y" || key == "Y" ? Action::confirm : Action::nothing;
  if (key == "click" || key.starts_with("wheel ")) {
    point(state, input, frame);
  } else if (controls.is_typing) {
    type(controls, key);
  } else if (actions.contains(key)) {
    return actions.at(key);
  } else {
    navigate(state, key, frame);
    adjust_chart(state, key);
  }
  return Action::nothing;
}

void keep_selection_visible(State& state, const std::string& was_first) {
  Controls& controls = state.controls;
  const auto is_gone = [&](const std::string& name) { return !std::ranges::contains(state.names, name); };
  if (is_gone(controls.followed)) controls.followed.clear();
  std::erase_if(controls.overlaid, is_gone);
  if (is_gone(controls.selected) || (controls.selected == was_first && controls.followed.empty()))
    controls.selected = state.names.empty() ? "" : state.names.front();
  const auto at = static_cast<std::size_t>(std::ranges::find(state.names, controls.selected) - state.names.begin());
  const std::size_t rows = state.list_rows();
  controls.first_row = std::min(
      {std::max(controls.first_row + rows, at + 1) - std::max<std::size_t>(rows, 1), at, state.names.size() - rows});
}

}  // namespace stallwatch::dashboard
