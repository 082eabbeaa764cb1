// The pipeline's shape, from who puts and who gets.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// The stages that a name such as "detector:2 → aligner:1" joins.
std::optional<std::pair<std::string, std::string>> declared_edge(std::string_view channel_name);

// The channels that join stages in `whole`, and those that their owner named, with their fills in `steady`.
std::vector<ChannelReport> find_channels(const Totals& whole, const Totals& steady);

// False for a channel with one end unseen, or that a stage keeps to itself.
bool joins_stages(const ChannelReport& channel);

// The channels at each stage's two sides. It points into them.
class Wiring {
 public:
  using Side = std::vector<const ChannelReport*>;

  explicit Wiring(const std::vector<ChannelReport>& channels);

  [[nodiscard]] const Side& inputs(const std::string& stage) const { return side(inputs_, stage); }
  [[nodiscard]] const Side& outputs(const std::string& stage) const { return side(outputs_, stage); }

 private:
  static const Side& side(const std::map<std::string, Side>& sides, const std::string& stage);

  std::map<std::string, Side> inputs_;
  std::map<std::string, Side> outputs_;
};

// Producers before their consumers. Stages on no channel come last.
void sort_by_flow(std::vector<StageReport>& stages, const std::vector<ChannelReport>& channels);

}  // namespace stallwatch
