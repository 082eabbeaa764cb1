// Each part of a report as JSON. What is unknown is null.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "analysis/comparison.hpp"
#include "view/processes.hpp"

namespace stallwatch {

using Json = nlohmann::ordered_json;

inline std::string dump(const Json& document) {
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

inline Json json(bool value) { return value; }
inline Json json(std::int64_t value) { return value; }
inline Json json(const std::string& text) { return text; }

inline Json json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json json(const Machine& machine);
Json json(const RequestedSetting& setting);
Json json(const RunSummary& run);
Json json(const Frame& frame);
Json json(const StackSample& thread);
Json json(const Cost& cost);
Json quality_json(const Report& report);
Json json(const Message& message);
Json last_events_json(const Report& report);
Json metrics_json(const std::vector<MetricTotals>& all);

Json json(const Throughput& throughput);
Json json(const HotLine& line);
Json json(const BlamedLine& blamed);
Json verdict_json(const Report& report);
Json json(const ServerReport& server);
Json findings_json(const Report& report);
Json json(const TimeSplit& time);
Json json(const Part& part);
Json json(const StageReport& stage);
Json json(const ChannelReport& channel);
Json json(const RangeReport& range);
Json json(const PhaseFigures& figures);
Json json(const RankReport& rank);
Json json(const Training& training);

Json json(const Resources& resources);
Json json(VramScope scope);
Json json(const RegionReport& region);
Json json(const ProcessReport& process);
Json json(const MemoryMoment& moment);
Json json(const MemoryReport& memory);
Json json(const GpuReport& gpu);
Json json(const WorkReport& work);
Json json(const ListedProcess& process);

Json json(const StepShare& part);
Json json(const ModuleReport& module);
Json json(const OperatorReport& each);
Json json(const RunPart& part);
Json json(const ProfileChange& change);
Json profile_json(const Report& report);

Json json(const GenerationReport& generation);
Json json(const MapReport& map);
Json json(const CompileReport& compile);

Json json(const ComparedRun& run);
Json json(const SpeedRatio& ratio);
Json json(const Difference& difference);
Json json(const PhaseChange& change);
Json json(const Prediction& prediction);
Json json(const ReplayCheck& check);
Json json(const Fix& fix);
Json periods_json(const Report& report);

template <class T>
Json json(const std::vector<T>& values) {
  Json list = Json::array();
  for (const T& value : values) list.push_back(json(value));
  return list;
}

template <class T>
Json json(const std::optional<T>& value) {
  return value ? json(*value) : Json();
}

Json unless_empty(const auto& values) { return values.empty() ? Json() : json(values); }

}  // namespace stallwatch
