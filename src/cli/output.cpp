#include "cli/output.hpp"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::cli {

Style style_for(std::FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return {.colour = isatty(fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0') &&
                    terminal != nullptr && std::string_view(terminal) != "dumb"};
}

void print_data(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw system_failure("cannot write to stdout");
  }
}

void tell(std::string_view message) { std::fputs(("stallwatch: " + printable(message) + '\n').c_str(), stderr); }

void Progress::show(std::string_view text) {
  if (isatty(STDERR_FILENO) == 0) return;
  wipe();
  std::fputs(wrap(text, kScreenWidth - 1, 1).front().c_str(), stderr);
  is_shown_ = true;
}

void Progress::wipe() {
  if (std::exchange(is_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace stallwatch::cli
