#include "replay/change.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <format>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "events/phase.hpp"

namespace stallwatch::replay {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kForms =
    "give num_workers=N, persistent_workers=on, prefetch_factor=N, threads=N, cores=N, cuda_graphs=on, pin_memory=on, "
    "optimizer=fused, precision=bf16, batch_size=N, gpu.speed=FACTOR, "
    "STAGE.speed=FACTOR, STAGE.replicas=N, CHANNEL.capacity=N, overlap=PART,PART or without=CAUSE";

constexpr std::string_view kOneSync = "sync:";

const Texts& causes() {
  static const Texts all{"gil",        "lock",           "cpu_quota", "small_buffer",  "paced_source",
                         "input",      "worker_restart", "gc",        "checkpoint",    "evaluation",
                         "recompile",  "device_sync",    "slow_rank", "communication", "cores",
                         "stage_wait", "device"};
  return all;
}

std::string choose(std::string_view typed, const Texts& valid, const char* kind, const std::string& hint = "") {
  typed = trim(typed);
  if (std::ranges::contains(valid, typed)) return std::string(typed);
  const auto is_alike = [&](const std::string& name) { return lowercase(name) == lowercase(typed); };
  if (std::ranges::count_if(valid, is_alike) == 1) return *std::ranges::find_if(valid, is_alike);
  throw bad_input(std::format("unknown {} '{}'; {}{}", kind, typed,
                              valid.empty() ? "this run has none" : "the valid ones are " + join(valid, ", "), hint));
}

double parse_number(std::string_view key, std::string_view text, double least, double most, bool is_whole) {
  std::string_view digits = text;
  if (!is_whole && (digits.ends_with('x') || digits.ends_with('X'))) digits.remove_suffix(1);
  const auto value = parse_double(digits);
  if (value >= least && value <= most && (!is_whole || value == std::floor(*value))) return *value;
  throw bad_input(std::format("{} takes a {} from {} to {}, not '{}'", key,
                              is_whole ? "whole number" : "factor such as 1.5,", least, most, text));
}

Texts stages_and_parts(const Vocabulary& vocabulary) {
  Texts names = vocabulary.stages;
  for (const std::string& part : vocabulary.parts) {
    if (!std::ranges::contains(names, part)) names.push_back(part);
  }
  return names;
}

Change parse_overlap(std::string_view value, const Vocabulary& vocabulary) {
  const auto parts = split(value, ",");
  const Texts& valid = vocabulary.parts;
  if (parts.size() == 2) {
    Change change{
        .kind = ChangeKind::overlap, .name = choose(parts[0], valid, "part"), .other = choose(parts[1], valid, "part")};
    if (change.name != change.other) return change;
  }
  throw bad_input("overlap takes two different parts with a comma between; the valid ones are " + join(valid, ", "));
}

// Takes Python's spelling too, and a framework's prefix such as "dataloader_".
std::optional<Change> parse_setting(const std::string& key, std::string_view text, const Vocabulary& vocabulary) {
  const std::string name = key.starts_with("dataloader_") ? key.substr(key.find('_') + 1) : key;
  const std::string typed = lowercase(text);
  const std::string value = typed == "true" ? "on" : typed == "false" ? "off" : typed;
  if (name == "threads") return Change{.kind = ChangeKind::threads, .value = parse_number(key, text, 1, 4096, true)};
  if (name == "prefetch_factor")
    return Change{.kind = ChangeKind::prefetch, .value = parse_number(key, text, 1, 4096, true)};
  if (name == "batch_size") {
    const bool is_a_factor = value.ends_with('x');
    return Change{
        .kind = ChangeKind::batch_size,
        .value = is_a_factor ? parse_number(key, text, 0.001, 4096, false) : parse_number(key, text, 1, 1e8, true),
        .other = is_a_factor ? "x" : ""};
  }
  if (name == "persistent_workers" && choose(value, {"on", "off"}, "value of persistent_workers") == "on")
    return Change{.kind = ChangeKind::without, .name = "worker_restart"};
  if (value.empty() || !std::ranges::contains(vocabulary.settings, name)) return std::nullopt;
  return Change{.kind = ChangeKind::setting, .name = name, .other = value};
}

Change parse_change(std::string_view text, const Vocabulary& vocabulary) {
  const std::size_t equals = text.rfind('=');
  const std::string_view key = trim(text.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? "" : trim(text.substr(equals + 1));
  const std::size_t dot = key.rfind('.');
  const std::string setting = lowercase(key.substr(dot + 1));
  const std::string_view name = key.substr(0, dot == std::string_view::npos ? 0 : dot);
  if (name.empty() && setting == "cores")
    return {.kind = ChangeKind::cores, .value = parse_number(key, value, 1, 4096, true)};
  if (name.empty() && (setting == "workers" || setting.ends_with("num_workers")))
    return parse_change("loader.replicas=" + std::string(value), vocabulary);
  if (name.empty() && setting == "overlap") return parse_overlap(value, vocabulary);
  if (name.empty() && setting == "without" && value.starts_with(kOneSync))
    return {.kind = ChangeKind::without,
            .name = "device_sync",
            .other = choose(value.substr(kOneSync.size()), vocabulary.syncs, "sync")};
  if (name.empty() && setting == "without")
    return {.kind = ChangeKind::without, .name = choose(value, causes(), "removable cause")};
  if (const auto change = name.empty() ? parse_setting(setting, value, vocabulary) : std::nullopt) return *change;
  if (!name.empty() && setting == "speed") {
    const double factor = parse_number(key, value, 0.01, 1000, false);
    if (vocabulary.has_gpu && lowercase(name) == "gpu")
      return {.kind = ChangeKind::gpu_speed, .name = "gpu", .value = factor};
    Texts valid = stages_and_parts(vocabulary);
    if (vocabulary.has_gpu) valid.emplace_back("gpu");
    return {.kind = ChangeKind::speed,
            .name = choose(name, valid, "stage or part",
                           lowercase(name) == "gpu" ? ". No work on a GPU was seen in this run" : ""),
            .value = factor};
  }
  if (!name.empty() && std::ranges::contains(std::array{"replicas", "threads", "processes", "workers"}, setting)) {
    const std::string stage = choose(name, vocabulary.stages, "stage");
    return {.kind = ChangeKind::replicas,
            .name = stage,
            .value = parse_number(key, value, stage == kLoader ? 0 : 1, 1024, true)};
  }
  if (!name.empty() && setting == "capacity") {
    return {.kind = ChangeKind::capacity,
            .name = choose(name, vocabulary.channels, "channel"),
            .value = parse_number(key, value, 1, INT32_MAX, true)};
  }
  throw bad_input(
      std::format("unknown change '{}'{}; {}. The stages are {}", text,
                  text.ends_with('-') ? " (put a channel's name in quotes, or the shell takes its '>')" : "", kForms,
                  join(vocabulary.stages, ", ")));
}

}  // namespace

std::string Change::text() const {
  switch (kind) {
    case ChangeKind::replicas: return std::format("{}.replicas={:.0f}", name, value);
    case ChangeKind::capacity: return std::format("{}.capacity={:.0f}", name, value);
    case ChangeKind::cores: return std::format("cores={:.0f}", value);
    case ChangeKind::threads: return std::format("threads={:.0f}", value);
    case ChangeKind::prefetch: return std::format("prefetch_factor={:.0f}", value);
    case ChangeKind::setting: return name + '=' + other;
    case ChangeKind::overlap: return std::format("overlap={},{}", name, other);
    case ChangeKind::batch_size: return std::format("batch_size={}{}", value, other);
    case ChangeKind::without: return "without=" + (other.empty() ? name : std::string(kOneSync) + other);
    default: return std::format("{}.speed={}", name, value);
  }
}

std::vector<Change> parse_changes(const std::vector<std::string>& texts, const Vocabulary& vocabulary) {
  std::vector<Change> changes;
  for (const std::string& text : texts) {
    // A fix of several changes is printed with spaces between them. A name may hold spaces too, but a value does not.
    for (std::string_view rest = trim(text); !rest.empty();) {
      const std::size_t equals = rest.find('=');
      const bool is_last = equals == rest.rfind('=');
      const std::size_t end =
          is_last ? rest.size() : std::min(rest.find(' ', rest.find_first_not_of(" =", equals)), rest.size());
      const Change change = parse_change(rest.substr(0, end), vocabulary);
      rest = trim(rest.substr(end));
      const auto same = std::ranges::find_if(changes, [&](const Change& each) {
        return each.kind == change.kind && each.name == change.name &&
               (each.kind != ChangeKind::without || each.other == change.other);
      });
      if (same != changes.end())
        throw bad_input(std::format("{} and {} change the same thing; give one", same->text(), change.text()));
      changes.push_back(change);
    }
  }
  if (changes.empty())
    throw bad_input(std::format("no change to predict; {}. The stages are {}", kForms, join(vocabulary.stages, ", ")));
  return changes;
}

}  // namespace stallwatch::replay
