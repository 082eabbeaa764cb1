// Where a step's time goes, by module and operator, and how near the hardware is to its peak.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "timeline/profile/profile.hpp"

namespace stallwatch {

enum class Bound : std::uint8_t { compute, memory, launch, communication };
inline constexpr std::size_t kBounds = 4;

// Times and FLOPs are those of one mean step. A share is of the step's time on the CPU, or of all kernels' time.
struct StepShare {
  std::string name;
  double share = 0;
  double total_ms = 0;
  std::optional<double> flops;
  std::optional<Bound> bound;  // This bounds most of its time.
};

// Its figures leave out those of its children.
struct ModuleReport : StepShare {
  std::string type;
  std::optional<std::string> parent;
  double forward_ms = 0;
  double backward_ms = 0;
  double with_children_ms = 0;
  double calls = 0;
};

struct OperatorReport : StepShare {
  double count = 0;
};

struct ProfileReport {
  TraceSource source{};
  std::optional<std::int64_t> rank;
  std::optional<std::string> device;
  bool is_of_gpu = false;  // The times are those of kernels.
  std::int64_t steps = 0;  // It is 0 if a trace marks none, and the figures are then those of all of it.
  double profiled_step_ms = 0;
  // These are the mean step before the first profile, the mean step after it, and the one that rates go by.
  std::optional<double> step_before_ms;
  std::optional<double> step_after_ms;
  std::optional<double> unprofiled_step_ms;
  double cost_s = 0;    // Profiles have made the run this much longer.
  double total_ms = 0;  // Shares are of this time.
  std::optional<double> flops_per_step;
  std::optional<double> recomputed_flops_per_step;
  std::optional<double> flops_per_s;
  std::optional<double> peak_flops_per_s;
  std::optional<double> mfu;
  Precision precision{};                       // Most of the FLOPs are in this.
  std::array<double, kBounds> bound_shares{};  // What they leave is of operators with no shapes.
  // Each list has the largest share first.
  std::vector<ModuleReport> modules;
  std::vector<OperatorReport> operators;
  std::vector<StepShare> outside;  // These are the parts of the step outside every module.
};

}  // namespace stallwatch
