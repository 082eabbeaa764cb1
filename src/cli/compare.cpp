#include <charconv>
#include <format>

#include "analysis/report.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "view/comparison.hpp"
#include "view/json.hpp"
#include "view/run_summary.hpp"

namespace stallwatch::cli {
namespace {

double parse_percent(const std::string& text) {
  const std::string_view number = std::string_view(text).substr(0, text.find_last_not_of("% ") + 1);
  if (const auto percent = parse_double(number); percent >= 0 && percent < 100) return *percent;
  throw bad_input(std::format("--fail-if-slower takes a percentage from 0 to below 100, such as 5, not '{}'", text));
}

Comparison compare_with_prediction(const RunLocation& first, const Report& after,
                                   const std::vector<std::string>& given) {
  const auto [before, predictor] = open_analysis(first);
  Comparison comparison = compare_runs(before, after);
  const auto changes = given.empty() ? infer_changes(before, after) : given;
  try {
    comparison.prediction = predictor.predict(replay::parse_changes(changes, predictor.vocabulary()));
  } catch (const Error&) {
    if (!given.empty()) throw;  // else nothing differs that a change could say
  }
  return comparison;
}

}  // namespace

void print_comparison(const CompareOptions& options, std::FILE* stream) {
  const Comparison comparison = compare_with_prediction(
      find_run(runs_home(), options.before), open_report(find_run(runs_home(), options.after)), options.changes);
  std::fputs(('\n' + render_comparison(comparison, style_for(stream))).c_str(), stream);
}

int compare(const CompareOptions& options) {
  const auto allowed_pct = options.allowed_slowdown.transform(parse_percent);
  if (options.before.empty() || options.after.empty()) throw bad_input("compare takes the names of two runs");
  const Report after = open_report(choose_run(options.after));
  const Comparison comparison = compare_with_prediction(choose_run(options.before), after, options.changes);
  print_data(options.json ? render_json(comparison) : render_comparison(comparison, style_for(stdout)));
  if (!allowed_pct) return 0;
  if (has_died(after)) {
    tell(std::format("{} did not end well: {}", after.run.name, name_outcome(after.run)));
    return 1;
  }
  if (comparison.slower_pct() <= *allowed_pct) return 0;
  const std::string slower = std::format("{} is {:.1f}% slower, more than the {:g}% allowed", after.run.name,
                                         comparison.slower_pct(), *allowed_pct);
  const bool may_be_noise = comparison.high && !comparison.is_beyond_noise();
  tell(may_be_noise ? slower + ", but that is within noise; longer runs would tell" : slower);
  return may_be_noise ? 0 : 1;
}

}  // namespace stallwatch::cli
