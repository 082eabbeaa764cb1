#include "analysis/cost.hpp"
#include "analysis/prediction/estimates.hpp"
#include "analysis/units.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "view/json.hpp"
#include "view/prediction.hpp"

namespace stallwatch::cli {

int whatif(WhatIfOptions options) {
  const auto price = options.price.transform(parse_price);
  // A mistyped change should get the error for a change, and not the one for a missing run.
  std::string wanted;
  auto& words = options.words;
  if (!words.empty() && !words[0].contains('=') && !words[0].ends_with(".speed") && !words[0].ends_with(".replicas") &&
      !words[0].ends_with('-')) {
    wanted = words[0];
    words.erase(words.begin());
  }
  const TimeRange range = parse_range(options.from, options.to);
  const auto [report, predictor] = open_analysis(choose_run(wanted), range);
  const double length_s = std::min(seconds(range.to), report.run.wall_s) - seconds(range.from);
  const Changes changes = replay::parse_changes(words, predictor.vocabulary());
  Prediction prediction = predictor.predict(changes);
  const Fix* fix = prediction.gain ? nullptr : find_fix_for(report.fixes, changes);
  if (fix != nullptr) {
    prediction.gain = fix->prediction.gain;
    prediction.is_estimate = fix->basis == Basis::estimated;
    prediction.decline.reset();
  }
  const WhatIf answer = price_prediction(std::move(prediction), report, length_s, price);
  print_data(options.json ? render_json(answer) : render_text(answer, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
