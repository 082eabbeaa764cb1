// The hidden command that records its parent process for stallwatch.record(). It serves python/stallwatch/_recording.py
// over stdin and stdout, with one line for each request and each reply.
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "record/attached_recording.hpp"

namespace stallwatch::cli {
namespace {

// Handles "begin PRICE NAME", where "-" means no price, and "end STATUS".
std::string serve(AttachedRecording& recording, const std::string& request) {
  const auto words = split(request, " ");
  if (words.size() == 2 && words[0] == "end") {
    recording.end(static_cast<int>(parse_integer(words[1]).value_or(-1)));
    return "ok";
  }
  if (words.size() < 2 || words[0] != "begin") throw bad_input("unknown request");
  const std::string name = words.size() > 2 ? request.substr(words[2].data() - request.data()) : "";
  const auto price = words[1] == "-" ? std::nullopt : std::optional(parse_price(std::string(words[1])));
  const std::string folder = recording.begin(name, price);
  return "ok " + recording.arena_address() + ' ' + folder;
}

}  // namespace

int record_parent() {
  AttachedRecording recording(getppid());
  // Forking detaches the recorder from the job, so that the job does not wait for it, it is not recorded, and Ctrl-C
  // does not reach it.
  const int child = fork();
  if (child < 0) throw system_failure("cannot start a process");
  if (child > 0) return 0;
  setsid();
  std::signal(SIGPIPE, SIG_IGN);
  for (std::string request; std::getline(std::cin, request);) {
    try {
      std::cout << serve(recording, request) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << "error " << printable(error.what()) << '\n' << std::flush;
    }
  }
  recording.end(-1);
  return 0;
}

}  // namespace stallwatch::cli
