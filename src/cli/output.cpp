#include "cli/output.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <utility>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::cli {

Style style_for(std::FILE* stream) {
  const std::string terminal = environment_variable("TERM");
  return {.colour = isatty(fileno(stream)) != 0 && environment_variable("NO_COLOR").empty() && !terminal.empty() &&
                    terminal != "dumb"};
}

void print_data(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw system_failure("cannot write to stdout");
  }
}

void write_export(const RunLocation& run, const std::string& path, const std::function<void(std::ostream&)>& write) {
  const bool to_stdout = path == "-";
  for (const auto& each : run.summaries) {
    if (std::error_code absent; !to_stdout && std::filesystem::equivalent(path, each, absent))
      throw bad_input(path + " is one of the run's own files. Choose another path");
  }
  umask(0077);
  std::ofstream file;
  if (!to_stdout) file.open(path, std::ios::binary);
  std::ostream& out = to_stdout ? std::cout : file;
  if (out) write(out);
  if (!out.flush()) throw system_failure("cannot write " + (to_stdout ? "stdout" : path));
}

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
