#include "export/speedscope.hpp"

#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "store/detail_store.hpp"

namespace stallwatch {

void export_speedscope(const Run& run, const std::filesystem::path& summary, std::ostream& out) {
  using nlohmann::json;
  json frames = json::array();
  std::map<Frame, std::size_t> frame_ids;
  std::map<std::string, std::map<std::vector<std::size_t>, double>> seconds_by_stage;
  read_stacks(summary, [&](const StackSample& sample) {
    if (sample.weight_ns <= 0) return;
    std::vector<std::size_t> path;
    for (const Frame& frame : sample.stack | std::views::reverse) {
      const auto [entry, is_new] = frame_ids.try_emplace(frame, frame_ids.size());
      if (is_new) frames.push_back({{"name", frame.function}, {"file", frame.file}, {"line", frame.line}});
      path.push_back(entry->second);
    }
    seconds_by_stage[sample.stage][path] += seconds(sample.weight_ns);
  });
  if (seconds_by_stage.empty()) throw Error(run.start.name + " has no samples of Python stacks");

  json profiles = json::array();
  for (const auto& [stage, paths] : seconds_by_stage) {
    json profile{{"type", "sampled"}, {"name", stage}, {"unit", "seconds"}, {"startValue", 0}};
    double total = 0;
    for (const auto& [path, weight] : paths) {
      profile["samples"].push_back(path);
      profile["weights"].push_back(weight);
      total += weight;
    }
    profile["endValue"] = total;
    profiles.push_back(std::move(profile));
  }
  const json file{{"$schema", "https://www.speedscope.app/file-format-schema.json"},
                  {"name", run.start.name},
                  {"exporter", "stallwatch"},
                  {"shared", {{"frames", frames}}},
                  {"profiles", profiles}};
  out << file.dump(-1, ' ', true, json::error_handler_t::replace) << '\n';
}

}  // namespace stallwatch
