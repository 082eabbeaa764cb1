#include <format>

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

Comparison compare_with_prediction(const RunLocation& first, const RunLocation& second,
                                   const std::vector<std::string>& given) {
  const auto [before, predictor] = open_analysis(first);
  const Report after = open_report(second);
  Comparison comparison = compare_runs({open_run(first), before}, {open_run(second), after});
  // A prediction is of the steady rate, so it says nothing about wall times.
  if (given.empty() && comparison.fallback) return comparison;
  const auto changes = given.empty() ? infer_changes(before, after) : given;
  try {
    comparison.prediction = predictor.predict(replay::parse_changes(changes, predictor.vocabulary()));
  } catch (const Error&) {
    // It is no error if nothing differs that the replay can change.
    if (!given.empty()) throw;
  }
  return comparison;
}

}  // namespace

void print_comparison(const CompareOptions& options, std::FILE* stream) {
  const Comparison comparison = compare_with_prediction(find_run(runs_home(), options.before),
                                                        find_run(runs_home(), options.after), options.changes);
  std::fputs(('\n' + render_comparison(comparison, style_for(stream))).c_str(), stream);
}

int compare(const CompareOptions& options) {
  const auto allowed_pct = options.allowed_slowdown.transform(parse_percent);
  if (options.before.empty() || options.after.empty()) throw bad_input("compare takes the names of two runs");
  const Comparison comparison =
      compare_with_prediction(choose_run(options.before), choose_run(options.after), options.changes);
  print_data(options.json ? render_json(comparison) : render_comparison(comparison, style_for(stdout)));
  if (!allowed_pct) return 0;
  const Gate gate = check_gate(comparison, *allowed_pct);
  if (const std::string message = describe_gate(gate, comparison); !message.empty()) tell(message);
  return gate.passes() ? 0 : 1;
}

}  // namespace stallwatch::cli
