#include "runs/tuned_file.hpp"

#include <algorithm>
#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/toml_file.hpp"

namespace stallwatch {
namespace {

std::string text_of(const TomlValue& value) {
  if (value.is_boolean()) return value.as_boolean() ? kOn : kOff;
  if (value.is_integer()) return std::to_string(value.as_integer());
  return value.is_string() ? value.as_string() : toml::format(value);
}

void add_entries(TunedFile& file, const std::filesystem::path& path, const TomlTable& table, bool is_top_level) {
  for (const auto& [key, value] : table) {
    if (is_top_level && lowercase(key) == "settings" && value.is_table()) {
      add_entries(file, path, value.as_table(), false);
      continue;
    }
    try {
      if (is_top_level && lowercase(key) == "machine" && value.is_string()) {
        file.machine = value.as_string();
        continue;
      }
      if (value.is_table()) throw bad_input(std::format("unknown section '{}'. Settings go under [settings]", key));
      const Setting setting = parse_tunable_setting(key);
      if (!file.settings.emplace(setting, parse_setting_value(setting, text_of(value))).second)
        throw bad_input(key + " is given twice");
    } catch (const Error& error) {
      throw bad_input(
          std::format("{}, line {}: {}", path.string(), value.location().first_line_number(), error.what()));
    }
  }
}

}  // namespace

std::vector<std::string> tunable_settings() {
  std::vector<std::string> names;
  for (const SettingTraits& each : all_settings()) {
    if (each.values != nullptr) names.emplace_back(each.name);
  }
  return names;
}

Setting parse_tunable_setting(std::string_view name) {
  std::string plain = lowercase(trim(name));
  std::ranges::replace(plain, '-', '_');
  if (const auto setting = find_setting(plain); setting && traits_of(*setting).values != nullptr) return *setting;
  if (plain == "batch_size" || plain == "lr" || plain == "learning_rate")
    throw bad_input(plain + " changes what the job learns, so stallwatch never sets it");
  throw bad_input(std::format("unknown setting '{}'. Choose from: {}", name, join(tunable_settings(), ", ")));
}

std::string parse_setting_value(Setting setting, std::string_view text) {
  const SettingTraits& traits = traits_of(setting);
  std::string value = lowercase(trim(text));
  const auto choices = split(traits.values, " ");
  if (const auto least = parse_integer(choices.front())) {
    const auto count = parse_integer(value);
    if (count >= least && count <= parse_integer(choices.back())) return std::to_string(count.value_or(0));
    throw bad_input(std::format("{} must be a whole number from {} to {}, not '{}'", traits.name, choices.front(),
                                choices.back(), text));
  }
  if (value == "true" || value == "yes" || value == "1") value = kOn;
  if (value == "false" || value == "no" || value == "0") value = kOff;
  if (value == "bfloat16") value = "bf16";
  if (std::ranges::contains(choices, value)) return value;
  throw bad_input(
      std::format("{} must be {}, not '{}'", traits.name, join({choices.begin(), choices.end()}, " or "), text));
}

TunedFile read_tuned_file(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::exists(path, absent) || std::filesystem::is_directory(path, absent))
    throw bad_input(std::format("there is no file {}. `stallwatch tune -- COMMAND` writes one", path.string()));
  TunedFile file;
  add_entries(file, path, read_toml(path), true);
  return file;
}

}  // namespace stallwatch
