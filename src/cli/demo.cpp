#include <sys/wait.h>

#include "base/error.hpp"
#include "cli/installation.hpp"
#include "cli/verbs.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"

namespace stallwatch::cli {
namespace {

bool succeeds(const std::vector<std::string>& command) {
  const InheritedSignals signals;
  const int pid = spawn_job(command, current_environment(), signals);
  signals.restore();
  int status = 1;
  waitpid(pid, &status, 0);
  return status == 0;
}

}  // namespace

int demo(RunOptions options) {
  const std::string python = own_python();
  if (!succeeds({python, "-c",
                 "from importlib.util import find_spec\n"
                 "raise SystemExit(not all(map(find_spec, ['onnxruntime', 'tokenizers', 'huggingface_hub'])))"})) {
    throw Error("the demo needs ONNX Runtime and a tokenizer: pip install 'stallwatch[demo]'");
  }
  options.command.insert(options.command.begin(), {python, package_folder() / "examples" / "embed.py"});
  return run(options);
}

}  // namespace stallwatch::cli
