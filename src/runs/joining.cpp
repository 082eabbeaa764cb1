#include "runs/joining.hpp"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "runs/title.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

std::string variable(const std::vector<std::string>& environment, const std::string& name) {
  const auto entry =
      std::ranges::find_if(environment, [&](const std::string& each) { return each.starts_with(name + '='); });
  return entry != environment.end() ? entry->substr(name.size() + 1) : "";
}

// Returns an option's value. Launchers accept a dash or an underscore, and a space or an equals sign.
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

// A folder with no summary yet counts too, because another host is creating it.
bool is_being_recorded(const fs::path& folder) {
  const auto summaries = summaries_in(folder);
  return summaries.empty() || std::ranges::any_of(summaries, [](const fs::path& summary) {
           return fs::file_size(summary) == 0 || is_live(open_to_read(summary));
         });
}

fs::path link_of(const fs::path& home, const std::string& id, int number) {
  return home / std::format(".join-{}.{}", id, number);
}

bool belongs_in(const fs::path& folder, const Joining& joining) {
  if (joining.is_given) return true;
  const auto run = joining.attempt > 0 ? run_in(folder) : std::nullopt;
  const auto is_of_this_attempt = [&](const fs::path& summary) {
    return read_start(summary).value_or(RunStart{}).attempt >= joining.attempt;
  };
  // A host whose cap is used up ends at once, maybe before the others have begun, so the run waits for them all.
  const std::int64_t expected = joining.is_alone ? 1 : joining.hosts;
  const bool is_left_by_an_earlier_attempt = run && !std::ranges::all_of(run->summaries, is_of_this_attempt) &&
                                             std::ranges::count_if(run->summaries, is_of_this_attempt) < expected;
  return is_left_by_an_earlier_attempt || (!joining.is_alone && is_being_recorded(folder));
}

}  // namespace

std::optional<Joining> find_joining(const std::vector<std::string>& command,
                                    const std::vector<std::string>& environment) {
  const auto get = [&](const char* name) { return variable(environment, name); };
  const auto count = [](const std::string& text) { return std::max<std::int64_t>(parse_integer(text).value_or(1), 1); };
  Joining joining{
      .hosts = count(get("SLURM_STEP_ID").empty() ? get("SLURM_JOB_NUM_NODES") : get("SLURM_STEP_NUM_NODES")),
      .attempt = parse_integer(get("SLURM_RESTART_COUNT")).value_or(0)};
  const std::string nodes = option(command, "nnodes") + option(command, "num-machines");
  if (!get("SLURM_STEP_ID").empty() && means_several(get("SLURM_STEP_NUM_TASKS"))) {
    joining.id = std::format("slurm-{}-{}", get("SLURM_JOB_ID"), get("SLURM_STEP_ID"));
  } else if (!get("TORCHELASTIC_RUN_ID").empty() && means_several(get("WORLD_SIZE"))) {
    joining.id = std::format("torchrun-{}-{}-{}", get("TORCHELASTIC_RUN_ID"), get("MASTER_ADDR"), get("MASTER_PORT"));
    joining.hosts = std::max<std::int64_t>(count(get("WORLD_SIZE")) / count(get("LOCAL_WORLD_SIZE")), 1);
  } else if (means_several(nodes)) {
    joining.id = "nodes";
    for (const char* name :
         {"rdzv-id", "rdzv-endpoint", "master-addr", "master-port", "main-process-ip", "main-process-port"})
      joining.id += '-' + option(command, name);
    joining.hosts = count(nodes);
  } else if (!get("SLURM_JOB_ID").empty()) {
    joining.id = std::format("slurm-{}-{}", get("SLURM_JOB_ID"), job_title(command));
    joining.is_alone = true;
  } else {
    return std::nullopt;
  }
  return joining;
}

fs::path join_run_folder(const fs::path& home, const std::string& name, const Joining& joining) {
  std::string stem = joining.id.substr(0, 200);
  std::ranges::replace(stem, '/', '_');
  fs::path own = create_run_folder(home, name);
  // Creating a symlink is atomic, even on NFS, so exactly one host's folder becomes the run's.
  for (int attempt = 1;; ++attempt) {
    const fs::path link = link_of(home, stem, attempt);
    if (symlink(own.filename().c_str(), link.c_str()) == 0) return own;
    if (errno != EEXIST) throw system_failure("cannot create " + link.string());
    fs::path folder = home / fs::read_symlink(link).filename();
    if (folder == own) return own;  // The link is left from a removed run of the same name.
    if (!fs::is_directory(folder) || !belongs_in(folder, joining)) continue;
    fs::remove(own);
    return folder;
  }
}

fs::path joined_folder(const fs::path& home, const std::string& id) { return link_of(home, id, 1); }

Nanos time_before(const fs::path& folder, std::int64_t attempt) {
  std::map<std::int64_t, Nanos> longest;
  for (const fs::path& summary : summaries_in(folder)) {
    const auto start = read_start(summary);
    if (!start || start->attempt >= attempt) continue;
    const Run run = read_run(summary);
    longest[start->attempt] = std::max(longest[start->attempt], run.ending ? run.ending->wall_ns : run.recorded_ns);
  }
  return std::ranges::fold_left(longest | std::views::values, Nanos{0}, std::plus{});
}

}  // namespace stallwatch
