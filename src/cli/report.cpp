#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "store/trace_file.hpp"
#include "system/files.hpp"
#include "view/html.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {
namespace {

PageParts read_page_parts() {
  const auto read = [folder = package_folder() / "page"](const char* name) {
    if (auto text = read_file(folder / name)) return std::move(*text);
    throw Error((folder / name).string() + " is missing. Reinstall stallwatch");
  };
  return {.frame = read("frame.html"),
          .style = read("style.css"),
          .script = read("charts.js") + read("profile.js") + read("report.js"),
          .chart_library = read("plotly.base64")};
}

void write_page(const RunLocation& location, TimeRange range, const Report& report, const std::string& path) {
  const std::string page =
      render_html(read_page_parts(), report, trace_history(open_run(location, range)),
                  read_curves(location, report, range), read_step_trace(location.summaries.front()));
  write_export(location, path, [&](std::ostream& out) { out << page; });
  if (path != "-") tell("wrote " + path);
}

}  // namespace

int report(const ReportOptions& options) {
  const TimeRange range = parse_range(options.from, options.to);
  if (const std::string path = options.html.value_or("-"); path != "-" && !lowercase(path).contains(".htm")) {
    if (std::filesystem::is_regular_file(path) || (options.run.empty() && run_in(runs_home() / path)))
      throw bad_input("--html needs the file to write, such as report.html, but " + path +
                      " is a run or another kind of file");
  }
  const RunLocation location = choose_run(options.run);
  const Report report = open_report(location, range, options.price.transform(parse_price));
  if (options.html) write_page(location, range, report, *options.html);
  if (options.json) print_data(render_json(report));
  if (!options.json && !options.html)
    print_data(render_text(report, style_for(stdout), options.full ? kFullReport : kScreenRows));
  return 0;
}

}  // namespace stallwatch::cli
