#include "runs/joining.hpp"

#include <unistd.h>

#include <algorithm>
#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

std::string variable(const std::vector<std::string>& environment, const std::string& name) {
  const auto entry =
      std::ranges::find_if(environment, [&](const std::string& each) { return each.starts_with(name + '='); });
  return entry != environment.end() ? entry->substr(name.size() + 1) : "";
}

// Launchers take a dash or an underscore, and a space or an equals sign.
std::string option(const std::vector<std::string>& command, const std::string& name) {
  for (auto word = command.begin(); word != command.end(); ++word) {
    const std::size_t equals = word->find('=');
    std::string spelled = word->substr(0, equals);
    std::ranges::replace(spelled, '_', '-');
    if (spelled != "--" + name) continue;
    if (equals != std::string::npos) return word->substr(equals + 1);
    return word + 1 != command.end() ? word[1] : "";
  }
  return "";
}

bool means_several(const std::string& count) { return !count.empty() && count != "1" && count != "1:1"; }

// One with no file yet is being made this moment.
bool is_being_recorded(const fs::path& folder) {
  const auto summaries = summaries_in(folder);
  return summaries.empty() || std::ranges::any_of(summaries, [](const fs::path& summary) {
           return fs::file_size(summary) == 0 || BlockFile(summary).is_live();
         });
}

}  // namespace

std::optional<Joining> find_joining(const std::vector<std::string>& command,
                                    const std::vector<std::string>& environment) {
  const auto get = [&](const char* name) { return variable(environment, name); };
  if (!get("SLURM_STEP_ID").empty() && means_several(get("SLURM_STEP_NUM_TASKS")))
    return Joining{.id = std::format("slurm-{}-{}", get("SLURM_JOB_ID"), get("SLURM_STEP_ID"))};
  if (!get("TORCHELASTIC_RUN_ID").empty() && means_several(get("WORLD_SIZE")))
    return Joining{
        .id = std::format("torchrun-{}-{}-{}", get("TORCHELASTIC_RUN_ID"), get("MASTER_ADDR"), get("MASTER_PORT"))};
  if (!means_several(option(command, "nnodes")) && !means_several(option(command, "num-machines"))) return std::nullopt;
  std::string id = "nodes";
  for (const char* name :
       {"rdzv-id", "rdzv-endpoint", "master-addr", "master-port", "main-process-ip", "main-process-port"})
    id += '-' + option(command, name);
  return Joining{.id = id};
}

fs::path join_run_folder(const fs::path& home, const std::string& name, const Joining& joining) {
  std::string stem = joining.id.substr(0, 200);
  std::ranges::replace(stem, '/', '_');
  fs::path own = create_run_folder(home, name);
  // Making a link is atomic, on NFS too, so exactly one host's folder becomes the run's.
  for (int attempt = 1;; ++attempt) {
    const fs::path link = home / std::format(".join-{}.{}", stem, attempt);
    if (symlink(own.filename().c_str(), link.c_str()) == 0) return own;
    if (errno != EEXIST) throw system_failure("cannot make " + link.string());
    fs::path folder = home / fs::read_symlink(link).filename();
    if (folder == own) return own;  // a removed run had this name
    if (!fs::is_directory(folder) || (!joining.is_given && !is_being_recorded(folder))) continue;
    fs::remove(own);
    return folder;
  }
}

}  // namespace stallwatch
