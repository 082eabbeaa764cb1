#include <algorithm>
#include <cmath>

#include "analysis/analyze.hpp"
#include "base/text.hpp"
#include "support.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::testing {
namespace {

Report chain_of(int stages, const std::string& prefix) {
  Job job;
  for (int i = 0; i < stages; ++i) {
    job.stage(prefix + std::to_string(i), i == stages - 1 ? 10 : 1, 0, i == stages - 1 ? 0 : 9).replicas =
        1 + (i % 2 * (i < stages - 1 ? 1 : 0));
    if (i > 0) job.channel(prefix + std::to_string(i - 1), prefix + std::to_string(i), 95);
  }
  Run run = job.run();
  run.start.usd_per_hour = 2;
  return analyze(run);
}

TEST_CASE("the text report leads with the verdict and draws the pipeline") {
  const std::string text = render_text(chain_of(2, "s"), {});
  CHECK(text.starts_with("s1 is the bottleneck"));
  CHECK(
      text.contains("  s0                   ███>>>>>>>>>>>>>>>>>>>>>>>>>>>        100     10.0   0.10\n"
                    "   ↓ to s1             [##########] 95% full of 100\n"
                    "▶ s1                   ██████████████████████████████        100      100   1.00\n"));
  CHECK(text.contains("$0.0056 at $2.00 an hour"));
}

TEST_CASE("the text report fits one screen whatever the run holds") {
  for (const int stages : {1, 4, 9, 60}) {
    for (const std::string& prefix :
         {std::string("s"), std::string(200, 'w'), std::string("解码解码解码解码解码解码解码")}) {
      Report report = chain_of(stages, prefix);
      report.run.state = "killed";
      report.run.signal = 9;
      report.run.name = prefix;
      report.last_events.assign(stages, {.stage = prefix, .kind = Kind::span_end, .name = prefix});
      report.quality.unseen.assign(stages == 4 ? 2 : stages, std::string(60, 'u') + ' ' + std::string(60, 'v'));
      const std::string text = render_text(report, {});
      INFO(text);
      CHECK(std::ranges::count(text, '\n') <= 24);
      CHECK(text.contains("▶"));
      for (const std::string_view line : split(text, "\n")) CHECK(display_width(line) <= 80);
    }
  }
}

TEST_CASE("control characters in a name never reach the terminal") {
  const Report report = chain_of(2, "\x1b[2J\xc2\x9b\r\xff");
  for (const std::string& text : {render_text(report, {}), render_text_list({report}, {}), render_json(report)}) {
    CHECK(text.find_first_of("\x1b\r\xff") == std::string::npos);
    CHECK_FALSE(text.contains("\xc2\x9b"));
  }
}

TEST_CASE("wide characters take two columns") {
  CHECK(display_width("a解") == 3);
  CHECK(fit("解码解码", 6) == "解码… ");
}

TEST_CASE("JSON spells what is not finite, and leaves null what was not measured") {
  const std::string text = render_json(
      Report{{.metrics = {{.name = "loss", .count = 2, .nonfinite = 2, .first = std::nan(""), .last = -HUGE_VAL}}}});
  for (const char* part :
       {R"("first": "nan")", R"("last": "-inf")", R"("min": null)", R"("cost": null)", R"("peak_rss_mib": null)"})
    CHECK(text.contains(part));
}

}  // namespace
}  // namespace stallwatch::testing
