#include "record/job_environment.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "events/arena.hpp"

namespace stallwatch {
namespace {

std::string& entry_for(std::vector<std::string>& environment, const std::string& name) {
  const auto entry =
      std::ranges::find_if(environment, [&](const std::string& each) { return each.starts_with(name + '='); });
  return entry != environment.end() ? *entry : environment.emplace_back(name + '=');
}

void set(std::vector<std::string>& environment, const std::string& name, const std::string& value) {
  entry_for(environment, name) = name + '=' + value;
}

// Each injection variable names a single tool, so an existing value is left alone.
void inject(std::vector<std::string>& environment, const std::string& name, const std::filesystem::path& package) {
  if (entry_for(environment, name) == name + '=') set(environment, name, package / kLibrary);
}

}  // namespace

std::vector<std::string> current_environment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  return environment;
}

std::vector<std::string> job_environment(std::vector<std::string> environment, const std::string& arena_address,
                                         const std::filesystem::path& run_folder, const std::filesystem::path& package,
                                         const std::vector<std::string>& without, bool traces_kernels) {
  set(environment, arena::kVariable, arena_address);
  set(environment, "STALLWATCH_RUN", run_folder);
  set(environment, "STALLWATCH_WITHOUT", join(without, ","));
  if (package.empty()) return environment;
  if (!std::ranges::contains(without, "nvtx")) inject(environment, "NVTX_INJECTION64_PATH", package);
  if (traces_kernels) inject(environment, kCudaInjection, package);
  const std::string boot = package / kBootFolder;
  std::string& entry = entry_for(environment, "PYTHONPATH");
  const std::size_t value = entry.find('=') + 1;
  // Avoid a trailing colon, because an empty entry would put the current folder on the path.
  if (!std::ranges::contains(split(std::string_view(entry).substr(value), ":"), boot)) {
    entry.insert(value, entry.size() > value ? boot + ':' : boot);
  }
  return environment;
}

bool has_another_profiler() {
  const std::string library = environment_variable(kCudaInjection);
  return !library.empty() && !library.ends_with(kLibrary);
}

}  // namespace stallwatch
