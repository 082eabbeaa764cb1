#include "top/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <format>

#include "events/clock.hpp"
#include "events/keep_errno.hpp"

namespace stallwatch::top {
namespace {

// These select the alternate screen, hide the cursor, turn wrapping off and report clicks in decimal.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1000h\x1b[?1006h";
constexpr std::string_view kLeave = "\x1b[0m\x1b[?1006l\x1b[?1000l\x1b[?7h\x1b[?25h\x1b[?1049l";

termios usual_modes;
std::atomic<bool> is_held = false;
std::atomic<bool> is_disturbed = true;

void send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (sent < 0 && errno != EINTR) return;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  }
}

void take() {
  termios modes = usual_modes;
  modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
  modes.c_cc[VMIN] = 1;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  if (!is_held.exchange(true)) send(kEnter);
  is_disturbed = true;
}

void give_back() {
  if (!is_held.exchange(false)) return;
  send(kLeave);
  tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_modes);
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

// The handler returns only if the signal was a stop.
void give_way(int signal) {
  const KeepErrno keep;
  give_back();
  handle(signal, SIG_DFL);
  sigset_t only_it;
  sigemptyset(&only_it);
  sigaddset(&only_it, signal);
  pthread_sigmask(SIG_UNBLOCK, &only_it, nullptr);
  raise(signal);
  handle(signal, give_way);
  take();
}

void take_again(int /*signal*/) {
  const KeepErrno keep;
  take();
}

}  // namespace

dashboard::Size terminal_size() {
  winsize size{};
  const bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0;
  return is_known ? dashboard::Size{.columns = size.ws_col, .rows = size.ws_row} : dashboard::Size{};
}

Terminal::Terminal() {
  tcgetattr(STDIN_FILENO, &usual_modes);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU,
                           SIGXFSZ, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    handle(signal, give_way);
  handle(SIGWINCH, [](int) { is_disturbed = true; });
  handle(SIGCONT, take_again);
  take();
}

Terminal::~Terminal() { give_back(); }

bool Terminal::wait(Nanos longest, std::string& typed) {
  pollfd keys{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  const timespec limit = as_timespec(longest);
  if (ppoll(&keys, 1, &limit, nullptr) <= 0) return true;
  std::array<char, 1024> bytes;
  const ssize_t size = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (size > 0) typed.append(bytes.data(), static_cast<std::size_t>(size));
  return size > 0;
}

bool Terminal::needs_redraw() {
  if (!is_disturbed.exchange(false)) return false;
  shown_.clear();
  return true;
}

void Terminal::show(const Lines& rows) {
  std::string bytes = shown_.empty() ? "\x1b[2J" : "";
  shown_.resize(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (rows[at] != shown_[at]) bytes += std::format("\x1b[{}H\x1b[K{}", at + 1, shown_[at] = rows[at]);
  }
  // A terminal that supports synchronized output shows the frame at once.
  if (!bytes.empty()) send("\x1b[?2026h" + bytes + "\x1b[?2026l");
}

}  // namespace stallwatch::top
