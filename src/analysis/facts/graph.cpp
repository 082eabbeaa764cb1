#include "analysis/facts/graph.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <ranges>
#include <set>

#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::optional<std::string> stage_of_port(std::string_view port) {
  const std::size_t first = port.find_first_not_of(' ');
  const std::size_t colon = port.rfind(':');
  if (colon == std::string_view::npos || colon <= first) return std::nullopt;
  const auto number = split(port.substr(colon + 1), " ");
  if (number.size() != 1 || !parse_integer(number[0])) return std::nullopt;
  return std::string(port.substr(first, colon - first));
}

auto links_of(const Totals& totals, std::int64_t channel) {
  return std::ranges::equal_range(totals.links, channel, {}, &LinkTotals::channel);
}

// A stage that only slips in an end marker or two is no end of the channel.
std::vector<std::string> ends_of(const Totals& totals, std::int64_t channel, std::int64_t LinkTotals::* moved) {
  std::int64_t most = 0;
  for (const LinkTotals& link : links_of(totals, channel)) most = std::max(most, link.*moved);
  std::int64_t markers = 1;
  for (const LinkTotals& link : links_of(totals, channel)) {
    if (const StageTotals* stage = find_stage(totals, link.stage)) markers = std::max(markers, stage->replicas);
  }
  std::vector<std::string> stages;
  for (const LinkTotals& link : links_of(totals, channel)) {
    if (link.*moved > markers || (link.*moved > 0 && link.*moved * 4 > most)) stages.push_back(link.stage);
  }
  return stages;
}

ChannelReport describe(const Totals& whole, const ChannelTotals& row) {
  ChannelReport channel{.name = row.name,
                        .producers = ends_of(whole, row.id, &LinkTotals::puts),
                        .consumers = ends_of(whole, row.id, &LinkTotals::gets)};
  if (const auto edge = declared_edge(row.name)) {
    if (channel.producers.empty() || find_stage(whole, edge->first) != nullptr) channel.producers = {edge->first};
    if (channel.consumers.empty() || find_stage(whole, edge->second) != nullptr) channel.consumers = {edge->second};
  }
  // Coroutines share their thread, so the hook names a queue between them after its ends.
  if (const std::size_t arrow = row.name.find("->");
      arrow != std::string::npos && channel.producers == channel.consumers && !channel.producers.empty()) {
    channel.producers = {row.name.substr(0, arrow)};
    channel.consumers = {row.name.substr(arrow + 2)};
  }
  if (channel.name.empty() && joins_stages(channel)) {
    channel.name = join(channel.producers, "+") + "->" + join(channel.consumers, "+");
  }
  return channel;
}

double starved_share(const Totals& totals, const std::vector<std::string>& consumers) {
  Nanos starved = 0;
  Nanos alive = 0;
  for (const std::string& name : consumers) {
    if (const StageTotals* stage = find_stage(totals, name)) {
      starved += stage->waited(WaitReason::get) + stage->waited(WaitReason::future);
      alive += stage->alive_ns;
    }
  }
  return ratio(starved, alive);
}

void measure_fill(ChannelReport& channel, const Totals& steady) {
  double item_ns = 0;
  double room_ns = 0;
  Nanos nonempty_ns = 0;
  Nanos span_ns = 0;
  std::int64_t puts = 0;
  std::int64_t gets = 0;
  for (const std::int64_t id : channel.ids) {
    const auto row = std::ranges::lower_bound(steady.channels, id, {}, &ChannelTotals::id);
    if (row == steady.channels.end() || row->id != id) continue;
    // One channel is there throughout; several may have followed each other.
    const Nanos span = channel.ids.size() == 1 ? steady.covered_ns : row->end_ns - row->begin_ns;
    item_ns += row->item_ns;
    room_ns += static_cast<double>(row->capacity) * static_cast<double>(span);
    nonempty_ns += row->nonempty_ns;
    span_ns += span;
    for (const LinkTotals& link : links_of(steady, id)) {
      puts += link.puts;
      gets += link.gets;
    }
  }
  channel.mean_depth = ratio(item_ns, steady.covered_ns);
  const double backlog_pct = 100 * ratio(nonempty_ns, span_ns) * (1 - starved_share(steady, channel.consumers));
  channel.pressure_fill_pct = backlog_pct;
  if (!channel.capacity) return;
  const double fill_pct = std::min(100 * ratio(item_ns, room_ns), 100.0);
  channel.mean_fill_pct = fill_pct;
  // A deep channel that is still filling is as good as unbounded.
  const bool grows = puts > gets + (gets / 10) + 2;
  channel.pressure_fill_pct = grows ? std::max(fill_pct, backlog_pct) : fill_pct;
}

// An endless loop that runs in a pool is one task and one result, which say nothing about its flow.
void drop_one_off_channels(std::vector<ChannelReport>& channels, const Totals& whole) {
  std::map<std::string, std::int64_t> traffic;
  for (const ChannelReport& channel : channels) {
    for (const auto& end : {channel.producers, channel.consumers}) {
      for (const std::string& stage : end) traffic[stage] = std::max(traffic[stage], channel.gets);
    }
  }
  std::erase_if(channels, [&](const ChannelReport& channel) {
    const auto dwarfs_it = [&](const std::string& name) {
      const StageTotals* stage = find_stage(whole, name);
      return stage != nullptr && channel.puts <= stage->replicas && traffic[name] > 4 * channel.puts;
    };
    return std::ranges::any_of(channel.producers, dwarfs_it) || std::ranges::any_of(channel.consumers, dwarfs_it);
  });
}

}  // namespace

std::optional<std::pair<std::string, std::string>> declared_edge(std::string_view channel_name) {
  for (const std::string_view arrow : {"→", "->"}) {
    const std::size_t at = channel_name.find(arrow);
    if (at == std::string_view::npos) continue;
    const auto from = stage_of_port(channel_name.substr(0, at));
    const auto to = stage_of_port(channel_name.substr(at + arrow.size()));
    if (from && to) return std::pair{*from, *to};
  }
  return std::nullopt;
}

bool joins_stages(const ChannelReport& channel) {
  return !channel.producers.empty() && !channel.consumers.empty() && channel.producers != channel.consumers;
}

std::vector<ChannelReport> find_channels(const Totals& whole, const Totals& steady) {
  std::map<std::string, ChannelReport> by_name;
  for (const ChannelTotals& row : whole.channels) {
    const ChannelReport described = describe(whole, row);
    if (described.name.empty()) continue;
    ChannelReport& channel = by_name.try_emplace(described.name, described).first->second;
    if (row.capacity > 0) channel.capacity = std::max(channel.capacity.value_or(0), row.capacity);
    channel.ids.push_back(row.id);
    for (const LinkTotals& link : links_of(whole, row.id)) {
      channel.puts += link.puts;
      channel.gets += link.gets;
    }
  }
  auto channels = by_name | std::views::values | std::ranges::to<std::vector>();
  drop_one_off_channels(channels, whole);
  std::ranges::sort(channels, {}, [](const ChannelReport& channel) { return channel.ids.front(); });
  for (ChannelReport& channel : channels) measure_fill(channel, steady);
  return channels;
}

Wiring::Wiring(const std::vector<ChannelReport>& channels) {
  for (const ChannelReport& channel : channels) {
    for (const std::string& stage : channel.consumers) inputs_[stage].push_back(&channel);
    for (const std::string& stage : channel.producers) outputs_[stage].push_back(&channel);
  }
}

const Wiring::Side& Wiring::side(const std::map<std::string, Side>& sides, const std::string& stage) {
  static const Side kNone;
  const auto found = sides.find(stage);
  return found != sides.end() ? found->second : kNone;
}

void sort_by_flow(std::vector<StageReport>& stages, const std::vector<ChannelReport>& channels) {
  std::map<std::string, std::set<std::string>> feeders;
  std::list<std::string> waiting;  // by first use, so that a loop opens where its first item went in
  const auto meet = [&](const std::string& stage) -> auto& {
    const auto [entry, is_new] = feeders.try_emplace(stage);
    if (is_new) waiting.push_back(stage);
    return entry->second;
  };
  for (const ChannelReport& channel : channels | std::views::filter(joins_stages)) {
    for (const std::string& producer : channel.producers) meet(producer);
    for (const std::string& consumer : channel.consumers)
      meet(consumer).insert(channel.producers.begin(), channel.producers.end());
  }
  std::map<std::string, std::size_t> place;
  while (!waiting.empty()) {
    auto next = std::ranges::find_if(waiting, [&](const std::string& stage) {
      return std::ranges::all_of(feeders[stage],
                                 [&](const auto& feeder) { return feeder == stage || place.contains(feeder); });
    });
    if (next == waiting.end()) next = waiting.begin();
    place.emplace(*next, place.size());
    waiting.erase(next);
  }
  std::ranges::stable_sort(stages, {}, [&](const StageReport& stage) {
    const auto known = place.find(stage.name);
    return std::pair{known != place.end() ? known->second : place.size(), -stage.cpu_share};
  });
}

}  // namespace stallwatch
