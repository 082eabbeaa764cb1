#include "view/html.hpp"

#include "base/text.hpp"
#include "view/json.hpp"
#include "view/json/parts.hpp"
#include "view/step_timeline.hpp"
#include "view/text.hpp"

namespace stallwatch {
namespace {

std::string escape(std::string_view text, const std::map<char, std::string_view>& spellings) {
  std::string safe;
  for (const char letter : text)
    safe += spellings.contains(letter) ? spellings.at(letter) : std::string_view(&letter, 1);
  return safe;
}

std::string as_markup(std::string_view text) { return escape(text, {{'<', "&lt;"}, {'>', "&gt;"}, {'&', "&amp;"}}); }
// In JSON a `<` can only be inside a string.
std::string as_script_data(std::string_view json) { return escape(json, {{'<', "\\u003c"}}); }

Json describe(const Tracks& tracks) {
  Json all = Json::array();
  for (const auto& [name, curve] : tracks) {
    Json buckets = Json::array();
    for (const Bucket& bucket : curve.buckets()) {
      Json row{bucket.first_step, bucket.finite > 0 ? Json(bucket.mean) : Json()};
      if (bucket.finite != 1 || bucket.nonfinite > 0) row.insert(row.end(), {bucket.min, bucket.max, bucket.nonfinite});
      buckets.push_back(std::move(row));
    }
    all.push_back({{"name", name}, {"buckets", std::move(buckets)}});
  }
  return all;
}

}  // namespace

std::string render_html(const PageParts& parts, const Report& report, const History& history, const Tracks& metrics,
                        std::optional<StepTrace> profile) {
  const Json curves{{"metrics", describe(metrics)},
                    {"phases", describe(history.phases)},
                    {"cores", describe(history.cores)},
                    {"memory", describe(history.memory)},
                    {"gpus", describe(history.gpus)},
                    {"step", profile ? describe_step_timeline(std::move(*profile)) : Json()},
                    {"is_danger", !is_about_speed(report.verdict.cause)}};
  const std::map<std::string, std::string, std::less<>> values{
      {"title", as_markup(printable(report.run.name))},
      {"text", as_markup(render_text(report, {}))},
      {"report", as_script_data(render_json(report))},
      {"curves", as_script_data(curves.dump(-1, ' ', true, Json::error_handler_t::replace))},
      {"style", parts.style},
      {"script", parts.script},
      {"chart_library", parts.chart_library}};
  // The frame has placeholders such as @title@. Inserted text is never searched for more of them.
  std::string page;
  for (bool is_a_name = false; const std::string_view piece : split(parts.frame, "@"))
    page += std::exchange(is_a_name, !is_a_name) ? std::string_view(values.at(std::string(piece))) : piece;
  return page;
}

}  // namespace stallwatch
