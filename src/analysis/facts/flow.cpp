#include "analysis/facts/flow.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/facts/graph.hpp"

namespace stallwatch {
namespace {

// Each stage on a channel, with a number that the stages connected to it share.
std::map<std::string, int> connected_parts(const std::vector<ChannelReport>& channels) {
  std::map<std::string, int> part_of;
  std::vector<int> parents;  // a part's first stage is its own
  const auto root_of = [&](int part) {
    for (; parents[part] != part; part = parents[part]) parents[part] = parents[parents[part]];
    return part;
  };
  for (const ChannelReport& channel : channels | std::views::filter(joins_stages)) {
    std::set<int> joined;
    for (const auto& end : {channel.producers, channel.consumers}) {
      for (const std::string& stage : end) {
        const auto [entry, is_new] = part_of.try_emplace(stage, parents.size());
        if (is_new) parents.push_back(entry->second);
        joined.insert(root_of(entry->second));
      }
    }
    for (const int part : joined) parents[part] = *joined.begin();
  }
  for (int& part : part_of | std::views::values) part = root_of(part);
  return part_of;
}

// The most that it moved on any channel, as a share of the most that any stage moved on that side of it.
std::map<std::string, double> share_of_traffic(const Totals& steady) {
  std::map<std::string, double> shares;
  for (const auto& links :
       steady.links | std::views::chunk_by([](const auto& a, const auto& b) { return a.channel == b.channel; })) {
    for (const auto moved : {&LinkTotals::puts, &LinkTotals::gets}) {
      const auto most =
          static_cast<double>(std::max<std::int64_t>(std::ranges::max(links | std::views::transform(moved)), 1));
      for (const LinkTotals& link : links)
        shares[link.stage] = std::max(shares[link.stage], static_cast<double>(link.*moved) / most);
    }
  }
  return shares;
}

}  // namespace

void mark_main_flow(PipelineReport& pipeline, const Totals& steady) {
  constexpr double kRealWork = 0.3;  // cores
  constexpr double kSideFeeder = 0.2;
  auto part_of = connected_parts(pipeline.channels);
  std::map<int, std::pair<double, std::int64_t>> cores_and_items;
  std::set<int> in_foreground;
  for (const StageReport& stage : pipeline.stages) {
    if (!part_of.contains(stage.name)) continue;
    auto& [cores, items] = cores_and_items[part_of[stage.name]];
    cores += stage.cores_used;
    if (!stage.background) in_foreground.insert(part_of[stage.name]);
    items = std::max(items, stage.items.value_or(0));
  }
  const auto main_part = std::ranges::max_element(cores_and_items, {}, [&](const auto& part) {
    return std::tuple{part.second.first >= kRealWork, in_foreground.contains(part.first), part.second.second};
  });
  if (main_part == cores_and_items.end()) return;
  // Daemons that mostly wait, beside a thread that is busy with items of its own, are monitors.
  const auto does_the_job = [&](const StageReport& stage) {
    return !stage.background && !part_of.contains(stage.name) && stage.items > 1 && stage.time.busy() >= 0.5;
  };
  if (main_part->second.first < kRealWork && !in_foreground.contains(main_part->first) &&
      std::ranges::any_of(pipeline.stages, does_the_job))
    return;
  auto traffic = share_of_traffic(steady);
  const Wiring wiring(pipeline.channels);
  for (StageReport& stage : pipeline.stages) {
    // One long item keeps a consumer busy without a move; a source that has stopped putting is just there.
    const bool takes_items = !wiring.inputs(stage.name).empty();
    const bool takes_part =
        traffic[stage.name] >= kSideFeeder || stage.cores_used >= kRealWork || (takes_items && stage.name != "main");
    stage.carries_items = takes_part && part_of.contains(stage.name) && part_of[stage.name] == main_part->first;
  }
}

}  // namespace stallwatch
