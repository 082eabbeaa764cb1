// `stallwatch top` has checked its options, and runs this as: stallwatch-top STALLWATCH once|live PAINT COLUMNS ROWS
// RUN... A size of 0 is the terminal's.
#include <iostream>
#include <thread>

#include "base/error.hpp"
#include "base/exit.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "top/job_control.hpp"
#include "top/terminal.hpp"

namespace stallwatch::top {
namespace {

using dashboard::ColourMode;
using dashboard::Size;

constexpr Nanos kBetweenPolls = 400 * kMillisecond;
constexpr Nanos kBetweenFrames = 100 * kMillisecond;  // This applies while a long run is being read.
constexpr Nanos kSliceOfWork = 4 * kMillisecond;
constexpr Nanos kNoticeTime = 8 * kSecond;
constexpr Nanos kReplayPoll = 50 * kMillisecond;

void print_once(Updater& updater, ColourMode mode) {
  updater.poll();
  for (bool is_done = false; !is_done;) {
    updater.work(INT64_MAX);
    updater.update_visible_runs();
    is_done = !updater.work(INT64_MAX) && !updater.replay(false);
    if (!is_done) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::cout << join_lines(draw_frame(updater.state, mode).rows) << std::flush;
  if (!std::cout) throw system_failure("cannot write to stdout");
}

void run_live(Updater& updater, const std::string& command, ColourMode mode, std::optional<Size> size) {
  Terminal terminal;
  JobControl jobs(updater, command);
  dashboard::RenderedFrame frame;
  std::string typed;
  Nanos poll_at = 0;
  Nanos drawn_at = 0;
  Nanos typed_at = 0;
  for (bool is_urgent = true;;) {
    if (terminal.needs_redraw()) {
      updater.state.size = size.value_or(terminal_size());
      is_urgent = true;
    }
    if (monotonic_now() >= poll_at) {
      updater.poll();
      poll_at = monotonic_now() + kBetweenPolls;
      const Nanos quiet = monotonic_now() - typed_at;
      if (quiet > kBetweenPolls) typed.clear();  // Alt+[ looks like the start of an escape sequence.
      if (quiet > kNoticeTime && !std::exchange(updater.state.controls.notice, "").empty()) is_urgent = true;
    }
    updater.update_visible_runs();
    const bool has_more = updater.work(drawn_at == 0 ? kBetweenFrames : kSliceOfWork);
    const bool is_due = !has_more || monotonic_now() - drawn_at >= kBetweenFrames;
    if (((is_due || is_urgent) && updater.take_change()) || is_urgent) {
      frame = draw_frame(updater.state, mode);
      terminal.show(frame.rows);
      drawn_at = monotonic_now();
    }
    const Nanos rest = has_more               ? 0
                       : updater.replay(true) ? kReplayPoll
                                              : std::max<Nanos>(poll_at - monotonic_now(), 0);
    const std::size_t waiting = typed.size();
    if (!terminal.wait(rest, typed)) return;
    if (typed.size() > waiting) typed_at = monotonic_now();
    const auto inputs = dashboard::take_inputs(typed);
    is_urgent = !inputs.empty();
    for (const dashboard::Input& input : inputs) {
      const dashboard::Action action = apply_input(updater.state, input, frame);
      if (action == dashboard::Action::quit) return;
      jobs.handle(action);
    }
  }
}

void run(const std::vector<std::string>& words) {
  constexpr std::size_t kFixedWords = 5;
  if (words.size() < kFixedWords) throw bad_input("this program is internal; run `stallwatch top`");
  const auto number = [&](std::size_t at) { return static_cast<int>(parse_integer(words[at]).value_or(0)); };
  const ColourMode mode = words[2] == "colour" ? ColourMode::colour
                          : words[1] == "once" ? ColourMode::text
                                               : ColourMode::monochrome;
  const auto size = number(3) > 0 ? std::optional(Size{.columns = number(3), .rows = number(4)}) : std::nullopt;
  Updater updater(RunList(runs_home(), {words.begin() + kFixedWords, words.end()}));
  updater.state.size = size.value_or(terminal_size());
  // Runs that are named together are there to be compared.
  const auto named = words.size() > kFixedWords + 1 ? updater.list.names() : std::vector<std::string>{};
  for (std::size_t at = 1; at < std::min(named.size(), dashboard::kMostOverlaid + 1); ++at)
    updater.state.controls.overlaid.insert(named[at]);
  words[1] == "once" ? print_once(updater, mode) : run_live(updater, words[0], mode, size);
  std::quick_exit(0);  // A replay may still be running.
}

}  // namespace
}  // namespace stallwatch::top

int main(int argc, char** argv) {
  return stallwatch::exit_status_of([&] {
    stallwatch::top::run({argv + 1, argv + argc});
    return 0;
  });
}
