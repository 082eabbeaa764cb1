#include "targets/agent/script.hpp"

#include <csignal>
#include <format>

#include "base/child.hpp"
#include "base/files.hpp"
#include "runs/output_file.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

void set_environment(const RemoteLayout& layout, const Json& request) {
  unsetenv("RUNPOD_API_KEY");
  setenv("PYTHONUNBUFFERED", "1", 0);
  for (const auto& [name, value] : request.at("environment").items())
    setenv(name.c_str(), value.get<std::string>().c_str(), 1);
  setenv("STALLWATCH_HOME", (layout.folder / "runs").c_str(), 1);
  setenv("STALLWATCH_KEEP_FILE", (layout.folder / "kept").c_str(), 1);
  setenv(kSupervisedVariable, "1", 1);
}

Secrets secrets_of_set_up(const fs::path& start_in) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  Secrets secrets(variables);
  secrets.add_dotenv_files(start_in);
  return secrets;
}

[[noreturn]] void become_script(const std::vector<std::string>& words, const Descriptor& output, bool leads_a_group) {
  if (leads_a_group) setpgid(0, 0);
  for (const int signal : {SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
  execvp("bash", c_strings(words).data());
  _exit(127);
}

}  // namespace

Script::Script(const RemoteLayout& layout, const Json& request) : layout_(layout) {
  const bool is_under_slurm = request.contains("sbatch");
  const fs::path start_in = layout.work() / request.at("start_in").get<std::string>();
  std::vector<std::string> words{"bash",
                                 layout.folder / "tool/stallwatch/targets/job.sh",
                                 layout.folder,
                                 start_in,
                                 is_under_slurm ? "slurm" : "here",
                                 layout.folder / "tool/bin/stallwatch",
                                 "run",
                                 std::string("--join=") + RemoteLayout::kJoinId};
  for (const std::string word : request.at("words")) words.push_back(word);
  try {
    set_environment(layout, request);
    fs::create_directories(start_in);
    capture_.emplace(layout.folder / "output", secrets_of_set_up(start_in));
    setenv(kCaptureVariable, capture_->address().c_str(), 1);
    const Descriptor output = capture_->take_input();
    pid_ = fork();
    if (pid_ < 0) throw system_failure("cannot start a process");
    if (pid_ == 0) become_script(words, output, !is_under_slurm);
  } catch (const std::exception& error) {
    OutputWriter(layout.folder / "output").append(std::format("stallwatch: {}\n", error.what()));
  }
}

void Script::finish(int status) const {
  if (capture_) capture_->flush();
  replace_file(layout_.folder / "ended", std::to_string(status));
}

}  // namespace stallwatch::targets
