#include "runs/settings.hpp"

#include <algorithm>
#include <format>
#include <functional>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "events/event.hpp"
#include "runs/toml_file.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobExample = R"(a line [job], and under it command = "python train.py")";

struct Settings {
  fs::path path;
  TomlTable table;
};

bool is_among(std::string_view word, std::string_view list) { return std::ranges::contains(split(list, ", "), word); }

TomlTable parse_settings(const fs::path& path) {
  TomlTable table = read_toml(path);
  for (const auto& [key, value] : table) {
    if (!is_among(lowercase(key), "job, targets, target"))
      throw bad_input(std::format("{}, line {}: unknown section or key '{}'. Settings go under [job] or [targets.NAME]",
                                  path.string(), value.location().first_line_number(), key));
  }
  return table;
}

Settings read_settings(const fs::path& folder, const std::string& example) {
  std::error_code unreadable;
  for (fs::path above = folder;; above = above.parent_path()) {
    if (const fs::path path = above / "stallwatch.toml"; fs::exists(path, unreadable))
      return {.path = path, .table = parse_settings(path)};
    if (above == above.parent_path())
      throw bad_input("no stallwatch.toml was found in this folder or above it. Create one with " + example);
  }
}

const TomlTable* find_table(const fs::path& path, const TomlTable* within, const std::string& name) {
  if (within == nullptr) return nullptr;
  for (const auto& [key, value] : *within) {
    if (lowercase(key) != lowercase(name)) continue;
    if (value.is_table()) return &value.as_table();
    throw bad_input(std::format("{}, line {}: {} must be a heading in single brackets, with its settings under it",
                                path.string(), value.location().first_line_number(), key));
  }
  return nullptr;
}

const TomlTable* find_targets(const fs::path& path, const TomlTable& settings) {
  const TomlTable* targets = find_table(path, &settings, "targets");
  return targets != nullptr ? targets : find_table(path, &settings, "target");
}

// One key and its value. Every accessor throws bad_input, naming the file and line, if the value has the wrong form.
class Entry {
 public:
  Entry(const fs::path& path, const std::string& key, const TomlValue& value)
      : name(lowercase(key)),
        place_(std::format("{}, line {}: {}", path.string(), value.location().first_line_number(), key)),
        value_(value) {
    std::ranges::replace(name, '-', '_');
  }

  [[nodiscard]] Error fault(const std::string& what) const { return bad_input(place_ + ' ' + what); }

  [[nodiscard]] bool is_blank() const {
    return value_.is_array() ? value_.as_array().empty() : value_.is_string() && word_of(value_).empty();
  }

  [[nodiscard]] std::vector<std::string> words() const {
    std::vector<std::string> words;
    if (value_.is_array()) {
      for (const TomlValue& each : value_.as_array()) words.push_back(word_of(each));
    } else {
      words.push_back(word_of(value_));
    }
    if (words.empty() || std::ranges::any_of(words, &std::string::empty))
      throw fault("must be a quoted string, a number or a list");
    return words;
  }

  [[nodiscard]] std::string word() const {
    if (value_.is_array()) throw fault("must be one value, not a list");
    return words().front();
  }

  // Returns a list unchanged, and splits a string at its spaces.
  [[nodiscard]] std::vector<std::string> arguments() const {
    if (value_.is_array()) return words();
    const std::string line = word();
    const auto pieces = split(line, " ");
    if (pieces.empty() || line.contains('"') || line.contains('\''))
      throw fault("must be a list with one argument in each string");
    return {pieces.begin(), pieces.end()};
  }

  // Uses a shell only if the command needs one, so that the run is named after its script.
  [[nodiscard]] std::vector<std::string> command() const {
    if (value_.is_array()) return words();
    const std::string line = word();
    const auto pieces = split(line, " ");
    std::vector<std::string> words(pieces.begin(), pieces.end());
    if (!words.empty() && !words.front().contains('=') && quote_for_shell(words) == join(words, " ")) return words;
    return {"sh", "-c", line};
  }

  [[nodiscard]] std::vector<std::string> paths() const {
    const auto all = words();
    for (const fs::path path : all) {
      if (path.is_absolute() || std::ranges::contains(path, fs::path("..")))
        throw fault("must list paths inside the project's folder, not " + path.string());
    }
    return all;
  }

  [[nodiscard]] bool flag() const {
    if (!value_.is_boolean()) throw fault("must be true or false");
    return value_.as_boolean();
  }

  [[nodiscard]] double dollars() const {
    return parsed([](const std::string& text) { return parse_dollars(text, "it"); });
  }

  [[nodiscard]] std::int64_t seconds() const {
    const Nanos duration = parsed(parse_duration);
    if (duration < kSecond) throw fault("must be a duration of a second or more, such as \"15m\"");
    return duration / kSecond;
  }

  [[nodiscard]] std::int64_t gigabytes(std::int64_t least) const {
    const auto size = parse_integer(word());
    if (size >= least && size <= 100'000) return *size;
    throw fault(std::format("must be a whole number of gigabytes, {} or more", least));
  }

  // Returns the version as MAJOR.MINOR.
  [[nodiscard]] std::string version() const {
    const std::string text = word().contains('.') ? word() : word() + ".0";
    const auto parts = split(text, ".");
    if (parts.size() == 2 && text.find_first_not_of("0123456789.") == std::string::npos)
      return std::format("{}.{}", parts[0], parts[1]);
    throw fault(R"(must be a version such as "12.8")");
  }

  std::string name;

 private:
  // Returns an empty string if the value is neither a string nor a number.
  static std::string word_of(const TomlValue& value) {
    if (value.is_integer()) return std::to_string(value.as_integer());
    if (value.is_floating()) return std::format("{}", value.as_floating());
    return value.is_string() ? value.as_string() : "";
  }

  template <class Parse>
  [[nodiscard]] std::invoke_result_t<Parse, std::string> parsed(Parse parse) const {
    const std::string text = word();
    try {
      return parse(text);
    } catch (const Error& error) {
      throw fault(std::string("is invalid: ") + error.what());
    }
  }

  std::string place_;
  const TomlValue& value_;
};

void apply(const Entry& setting, Job& job) {
  constexpr std::string_view kOptions =
      "name, price, total_steps, for, without, max_cost, max_time, stop_if, alert_if, checkpoint_signal, on, gpus, "
      "env, secret";
  std::string flag = "--" + setting.name;
  std::ranges::replace(flag, '_', '-');
  if (is_among(setting.name, "kernels, profile")) {
    if (setting.flag()) job.options.push_back(flag);
  } else if (setting.name == "command") {
    job.command = setting.command();
  } else if (is_among(setting.name, kOptions)) {
    for (const std::string& word : setting.words()) job.options.push_back(std::format("{}={}", flag, word));
  } else {
    throw setting.fault(std::format("is not a known setting. [job] accepts: command, kernels, profile, {}", kOptions));
  }
}

void apply(const Entry& setting, Target& target) {
  const std::string options = "max_cost, max_time, stop_if, alert_if, checkpoint_signal, gpus, env, secret";
  const std::string known =
      "kind, setup, send, results, results_folder, folder, ssh, timeout, " + options + ", " +
      (target.kind == "runpod"
           ? "gpu, image, min_cuda, cloud, max_price, disk_gb, volume_gb, network_volume, start_within, grace, lifetime"
       : target.kind == "slurm" ? "host, price, sbatch"
                                : "host, price");
  const std::string& name = setting.name;
  if (!is_among(name, known))
    throw setting.fault(std::format("is not a known setting. A target of kind {} accepts: {}", target.kind, known));
  if (setting.is_blank()) return;
  if (is_among(name, options)) target.defaults[name] = setting.words();
  if (name == "setup") target.setup = setting.words();
  if (name == "send") target.send = setting.paths();
  if (name == "results") target.results = setting.paths();
  if (name == "results_folder") target.results_folder = setting.word();
  if (name == "folder") target.folder = setting.word();
  if (name == "ssh") target.ssh = setting.arguments();
  if (name == "timeout") target.timeout_s = setting.seconds();
  if (name == "host") target.host = setting.word();
  if (name == "price") target.price = setting.dollars();
  if (name == "sbatch") target.sbatch = setting.arguments();
  if (name == "gpu") target.gpu = setting.words();
  if (name == "image") target.image = setting.word();
  if (name == "cloud") target.cloud = lowercase(setting.word());
  if (name == "max_price") target.max_price = setting.dollars();
  if (name == "disk_gb") target.disk_gb = setting.gigabytes(1);
  if (name == "volume_gb") target.volume_gb = setting.word() == "0" ? 0 : setting.gigabytes(10);
  if (name == "network_volume") target.network_volume = setting.word();
  if (name == "min_cuda") target.min_cuda = setting.version();
  if (name == "start_within") target.start_within_s = setting.seconds();
  if (name == "grace") target.grace_s = setting.seconds();
  if (name == "lifetime") target.lifetime_s = setting.seconds();
  if (!is_among(target.cloud, "secure, community")) throw setting.fault("must be secure or community");
}

}  // namespace

Job find_job(const fs::path& folder) {
  const auto [path, settings] = read_settings(folder, kJobExample);
  const TomlTable* table = find_table(path, &settings, "job");
  if (table == nullptr) throw bad_input(std::format("{} defines no job. Add {}", path.string(), kJobExample));
  Job job{.folder = path.parent_path()};
  for (const auto& [key, value] : *table) apply(Entry(path, key, value), job);
  if (job.command.empty()) throw bad_input(std::format("{} has no command. Add {}", path.string(), kJobExample));
  return job;
}

std::vector<std::string> list_targets(const fs::path& folder) {
  const auto [path, settings] = read_settings(folder, "a line [targets.NAME]");
  const TomlTable* targets = find_targets(path, settings);
  if (targets == nullptr) return {};
  return *targets | std::views::keys | std::ranges::to<std::vector>();
}

Target find_target(const fs::path& folder, const std::string& name) {
  constexpr const char* kPodExample = R"(gpu = ["NVIDIA GeForce RTX 4090"] and image = "IMAGE")";
  const std::string example = std::format("a line [targets.{}], and under it {}", name,
                                          name == "runpod"  ? kPodExample
                                          : name == "slurm" ? R"(sbatch = ["--time=1:00:00"])"
                                                            : R"(host = "NAME")");
  const auto [path, settings] = read_settings(folder, example);
  const TomlTable* targets = find_targets(path, settings);
  const TomlTable* table = find_table(path, targets, name);
  if (table == nullptr) {
    std::string others;
    if (targets != nullptr) {
      for (const auto& [key, value] : *targets) others += std::format("{} {}", others.empty() ? ", only" : ",", key);
    }
    throw bad_input(std::format("{} has no target '{}'{}. Add {}", path.string(), name, others, example));
  }
  Target target{.name = name,
                .project = path.parent_path(),
                .kind = is_among(lowercase(name), "slurm, runpod") ? lowercase(name) : "ssh"};
  for (const auto& [key, value] : *table) {
    const Entry setting(path, key, value);
    if (setting.name == "kind") target.kind = lowercase(setting.word());
    if (!is_among(target.kind, "ssh, slurm, runpod")) throw setting.fault("must be ssh, slurm or runpod");
  }
  target.folder = target.kind == "runpod" ? "/workspace" : ".stallwatch";
  for (const auto& [key, value] : *table) apply(Entry(path, key, value), target);
  if (target.folder.starts_with("~/")) target.folder.erase(0, 2);
  if (target.kind == "ssh" && target.host.empty()) target.host = name;
  if (target.kind == "runpod" && (target.gpu.empty() || target.image.empty() || !target.folder.starts_with('/')))
    throw bad_input(std::format("{}: target {} needs {}, and its folder must be an absolute path", path.string(), name,
                                kPodExample));
  if (!target.network_volume.empty()) {
    if (target.cloud != "secure")
      throw bad_input(
          std::format("{}: target {} has a network_volume, which needs the secure cloud", path.string(), name));
    target.volume_gb = 0;
  }
  return target;
}

}  // namespace stallwatch
