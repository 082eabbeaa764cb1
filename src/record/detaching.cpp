#include "record/detaching.hpp"

#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "record/companion.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

struct Answer {
  int status = 0;
  std::array<char, 1024> text{};  // the run's name, or what went wrong
};

Answer answer_of(int status, std::string_view text) {
  Answer answer{.status = status};
  text.copy(answer.text.data(), answer.text.size() - 1);
  return answer;
}

void redirect(const std::filesystem::path& path, int flags, std::initializer_list<int> streams) {
  const Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) throw system_failure("cannot write " + path.string());
  for (const int stream : streams) dup2(file.get(), stream);
}

int launch_alone(Launch job, const Line& caller) {
  setsid();
  // Python would hold its output back, now that it goes to a file.
  setenv("PYTHONUNBUFFERED", "1", 0);
  std::string name;
  job.before_start = [&](const std::filesystem::path& summary) {
    name = summary.parent_path().filename();
    redirect(output_path(summary), O_WRONLY | O_CREAT | O_APPEND, {STDOUT_FILENO, STDERR_FILENO});
  };
  job.after_start = [&] { caller.send(answer_of(0, name)); };
  try {
    redirect("/dev/null", O_RDWR, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
    close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, caller.descriptor()});
    return launch(job);
  } catch (const Error& error) {
    caller.send(answer_of(error.exit_status(), error.what()));
    return error.exit_status();
  }
}

}  // namespace

std::string launch_detached(Launch job) {
  Companion launcher("stallwatch", [&](const Line& caller) { return launch_alone(std::move(job), caller); });
  while (!launcher.line().wait(-1)) {
  }
  const Answer answer = launcher.line().receive<Answer>().value_or(answer_of(1, "the job's launcher died"));
  if (answer.status != 0) throw Error(answer.text.data(), answer.status);
  launcher.let_go();
  return answer.text.data();
}

}  // namespace stallwatch
