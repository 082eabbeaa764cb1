// The bottleneck of a pipeline, computed from its own measurements.
#pragma once

#include <stallwatch/attribution.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch {

struct StageFigures : stallwatch_stage_figures {
  std::string name;
  std::size_t replicas = 1;
};

struct Attribution {
  std::string bottleneck;  // The stage that items queue for, or "the input of" a stage. It is empty if no item arrived.
  double wall_s = 0;
  bool was_cancelled = false;
  std::vector<StageFigures> stages;

  const StageFigures& operator[](std::string_view name) const {
    for (const StageFigures& stage : stages) {
      if (stage.name == name) return stage;
    }
    throw std::out_of_range("the pipeline has no stage named " + std::string(name));
  }
};

inline std::string to_string(const Attribution& attribution) {
  if (attribution.bottleneck.empty()) return "No item went through the pipeline.\n";
  std::string text = attribution.bottleneck + " is the bottleneck.\n";
  text += "  stage            replicas      items  CPU ms/item  input full  output full\n";
  for (const StageFigures& stage : attribution.stages) {
    std::string line(128, '\0');
    std::snprintf(line.data(), line.size(), "  %-16.16s %8zu %10lld", stage.name.c_str(), stage.replicas,
                  static_cast<long long>(stage.items));
    text += line.substr(0, line.find('\0'));
    std::snprintf(line.data(), line.size(), " %12.4g %10.0f%% %11.0f%%", stage.cpu_ms_per_item, stage.in_fill_pct,
                  stage.out_fill_pct);
    text += line.substr(0, stage.items > 0 ? line.find('\0') : 0) + "\n";
  }
  return text;
}

}  // namespace stallwatch
