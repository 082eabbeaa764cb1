// `stallwatch top` has checked its options, and runs this as: stallwatch-top STALLWATCH once|live PAINT COLUMNS ROWS
// RUN... A size of 0 is the terminal's.
#include <iostream>
#include <thread>

#include "base/error.hpp"
#include "base/exit.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "top/orders.hpp"
#include "top/terminal.hpp"

namespace stallwatch::top {
namespace {

using dashboard::Paint;
using dashboard::Size;

constexpr Nanos kBetweenLooks = 400 * kMillisecond;
constexpr Nanos kBetweenFrames = 100 * kMillisecond;  // while a long run is being read
constexpr Nanos kSliceOfWork = 4 * kMillisecond;
constexpr Nanos kNoticeTime = 8 * kSecond;
constexpr Nanos kReplayPoll = 50 * kMillisecond;

void print_once(Board& board, Paint paint) {
  board.look();
  for (bool is_done = false; !is_done;) {
    board.work(INT64_MAX);
    board.arrange();
    is_done = !board.work(INT64_MAX) && !board.replay(false);
    if (!is_done) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::cout << join_lines(draw_frame(board.scene, paint).rows) << std::flush;
  if (!std::cout) throw system_failure("cannot write to stdout");
}

void run_live(Board& board, const std::string& command, Paint paint, std::optional<Size> size) {
  Terminal terminal;
  Orders orders(board, command);
  dashboard::Picture picture;
  std::string typed;
  Nanos look_at = 0;
  Nanos drawn_at = 0;
  Nanos typed_at = 0;
  for (bool is_urgent = true;;) {
    if (terminal.needs_painting()) {
      board.scene.size = size.value_or(terminal_size());
      is_urgent = true;
    }
    if (monotonic_now() >= look_at) {
      board.look();
      look_at = monotonic_now() + kBetweenLooks;
      const Nanos quiet = monotonic_now() - typed_at;
      if (quiet > kBetweenLooks) typed.clear();  // Alt+[ looks like the start of a key
      if (quiet > kNoticeTime && !std::exchange(board.scene.controls.notice, "").empty()) is_urgent = true;
    }
    board.arrange();
    const bool has_more = board.work(drawn_at == 0 ? kBetweenFrames : kSliceOfWork);
    const bool is_due = !has_more || monotonic_now() - drawn_at >= kBetweenFrames;
    if (((is_due || is_urgent) && board.take_change()) || is_urgent) {
      picture = draw_frame(board.scene, paint);
      terminal.show(picture.rows);
      drawn_at = monotonic_now();
    }
    const Nanos rest = has_more ? 0 : board.replay(true) ? kReplayPoll : std::max<Nanos>(look_at - monotonic_now(), 0);
    const std::size_t waiting = typed.size();
    if (!terminal.wait(rest, typed)) return;
    if (typed.size() > waiting) typed_at = monotonic_now();
    const auto inputs = dashboard::take_inputs(typed);
    is_urgent = !inputs.empty();
    for (const dashboard::Input& input : inputs) {
      const dashboard::Wish wish = react(board.scene, input, picture);
      if (wish == dashboard::Wish::quit) return;
      orders.serve(wish);
    }
  }
}

void run(const std::vector<std::string>& words) {
  constexpr std::size_t kFixedWords = 5;
  if (words.size() < kFixedWords) throw bad_input("this is a part of `stallwatch top`; run that");
  const auto number = [&](std::size_t at) { return static_cast<int>(parse_integer(words[at]).value_or(0)); };
  const Paint paint = words[2] == "colour" ? Paint::colour : words[1] == "once" ? Paint::text : Paint::monochrome;
  const auto size = number(3) > 0 ? std::optional(Size{.columns = number(3), .rows = number(4)}) : std::nullopt;
  Board board(RunList(runs_home(), {words.begin() + kFixedWords, words.end()}));
  board.scene.size = size.value_or(terminal_size());
  // Runs that are named together are there to be compared.
  const auto named = words.size() > kFixedWords + 1 ? board.list.names() : std::vector<std::string>{};
  for (std::size_t at = 1; at < std::min(named.size(), dashboard::kMostOverlaid + 1); ++at)
    board.scene.controls.overlaid.insert(named[at]);
  words[1] == "once" ? print_once(board, paint) : run_live(board, words[0], paint, size);
  std::quick_exit(0);  // a replay may be under way
}

}  // namespace
}  // namespace stallwatch::top

int main(int argc, char** argv) {
  return stallwatch::exit_status_of([&] {
    stallwatch::top::run({argv + 1, argv + argc});
    return 0;
  });
}
