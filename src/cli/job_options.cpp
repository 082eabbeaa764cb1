#include "cli/job_options.hpp"

#include <format>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "import/live_profile.hpp"
#include "record/job_environment.hpp"
#include "runs/tuned_file.hpp"
#include "trials/live_job.hpp"

namespace stallwatch::cli {

std::map<std::string, std::string> parse_environment(const RunOptions& options) {
  std::map<std::string, std::string> environment;
  for (const std::string& entry : options.env) {
    const std::size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw bad_input("--env expects NAME=VALUE. To pass on a local variable, use --secret NAME");
    environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  for (const std::string& name : options.secrets) {
    if (name.contains('='))
      throw bad_input("--secret expects only a variable's name, which keeps its value off the command line");
    const char* value = std::getenv(name.c_str());
    if (value == nullptr)
      throw bad_input(
          std::format("--secret {}: this environment variable is not set", mask_secrets({name}, {}).front()));
    environment[name] = value;
  }
  if (!options.secrets.empty()) {
    const std::string inherited = environment_variable(kSecretsVariable);
    environment[kSecretsVariable] = join(options.secrets, ",") + (inherited.empty() ? "" : ',' + inherited);
  }
  return environment;
}

Secrets secrets_of(const Launch& job) {
  std::vector<std::string> variables = current_environment();
  for (const auto& [name, value] : job.environment) variables.push_back(std::format("{}={}", name, value));
  variables.push_back(std::format("{}={}", kNotifyVariable, job.guard.notify));
  Secrets secrets(variables);
  std::error_code is_gone;
  secrets.add_dotenv_files(std::filesystem::current_path(is_gone));
  secrets.add_command(job.command);
  return secrets;
}

tuning::Config parse_settings(const RunOptions& options, const std::function<void(const std::string&)>& warn) {
  if (options.allows_precision && !options.apply && options.set.empty())
    throw bad_input("--allow-precision requires --apply FILE");
  TunedFile file = options.apply.transform(read_tuned_file).value_or(TunedFile{});
  if (!options.on && !file.settings.empty() && !file.machine.empty() && !file.machine.starts_with(describe_processor()))
    warn(
        std::format("these settings were measured on {}, and this machine has {}", file.machine, describe_processor()));
  if (!options.allows_precision && file.settings.erase(Setting::precision) > 0)
    warn("the file also has a precision, which is applied only with --allow-precision");
  for (const std::string& word : options.set) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos)
      throw bad_input(std::format("--set expects SETTING=VALUE, such as num_workers=4, not '{}'", word));
    const Setting setting = parse_tunable_setting(word.substr(0, equals));
    file.settings[setting] = parse_setting_value(setting, word.substr(equals + 1));
  }
  return file.settings;
}

ProfilePlan plan_profiles(const Launch& job, bool when_warm) {
  for (const char* part : {"hooks", "torch", "profile"}) {
    if (!std::ranges::contains(job.without, part)) continue;
    if (when_warm) throw bad_input(std::format("--profile cannot be combined with --without {}", part));
    return {};
  }
  return {.when_warm = when_warm, .at = job.trial, .store = store_live_profile};
}

bool is_disabled() {
  const std::string value = environment_variable("STALLWATCH_DISABLE");
  return !value.empty() && value != "0";
}

}  // namespace stallwatch::cli
