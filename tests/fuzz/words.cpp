// The bytes are what a user types: changes, a duration, a price, a rule, a command line, stallwatch.toml or a
// tuned file. They are also read as a trial's journal.
#include <ranges>
#include "analysis/guard/rule.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runs/open.hpp"
#include "runs/secrets.hpp"
#include "runs/settings.hpp"
#include "runs/title.hpp"
#include "runs/tuned_file.hpp"
#include "targets.hpp"
#include "undo/records.hpp"

namespace stallwatch::fuzz {

void read_words(std::string_view bytes, const std::filesystem::path& folder) {
  static const std::array kRuns{open_analysis(run_in(STALLWATCH_RELEASED "/pipeline").value()),
                                open_analysis(run_in(STALLWATCH_RELEASED "/training").value())};
  const std::string text(bytes);
  const auto words = split(text, " ") | std::ranges::to<std::vector<std::string>>();
  for (const Analysis& run : kRuns)
    may_refuse([&] { return run.predictor.predict(replay::parse_changes(words, run.predictor.vocabulary())); });
  may_refuse([&] { return parse_duration(text); });
  may_refuse([&] { return parse_dollars(text, ""); });
  may_refuse([&] { return parse_rule(text, true); });
  if (!words.empty()) job_title(mask_secrets(words, words));
  write_all(open_to_append(folder / "stallwatch.toml"), bytes, folder);
  may_refuse([&] { return find_job(folder); });
  may_refuse([&] { return find_target(folder, "box"); });
  may_refuse([&] { return read_tuned_file(folder / "stallwatch.toml"); });
  may_refuse([&] {
    return parse_setting_value(parse_tunable_setting(text.substr(0, text.find('='))), text.substr(text.find('=') + 1));
  });
  undo::decode(bytes);
}
}  // namespace stallwatch::fuzz
