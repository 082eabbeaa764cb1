#include "analysis/cost.hpp"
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
  // A mistyped change is better told as that than as a run that is not there.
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
  const WhatIf answer = price_prediction(predictor.predict(replay::parse_changes(words, predictor.vocabulary())),
                                         report, length_s, price);
  print_data(options.json ? render_json(answer) : render_text(answer, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
