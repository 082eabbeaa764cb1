// A profile is a few whole steps in full detail. This defines its sums by module and operator.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

// The numbers of these enumerations are stored in run files: add, never renumber.
enum class TraceSource : std::uint8_t { profile, kernels, import };
enum class Precision : std::uint8_t { unknown, fp64, fp32, tf32, fp16, bf16, fp8, integer };
// An operator's time is that of the forward pass, of the backward pass, or of a part of the step outside the model.
enum class StepPart : std::uint8_t { forward, backward, optimizer, input, other };

inline constexpr std::int64_t kNoModule = -1;

// Repeated blocks are one module, with `*` in place of their numbers.
struct ModuleFacts {
  std::string name;
  std::string type;
  std::int64_t parent = kNoModule;  // It is always an earlier row.
  std::int64_t calls = 0;
};

// Sums one operator's calls in one module over all the steps. Times leave out those of the operators inside it.
struct OperatorTotals {
  std::int64_t module = kNoModule;
  std::string name;  // It is empty for the time outside every operator, which is mostly Python's.
  StepPart part{};
  Precision precision{};
  std::int64_t count = 0;
  Nanos host_ns = 0;
  Nanos device_ns = 0;
  std::int64_t launches = 0;
  double flops = 0;  // This includes the next.
  double recomputed_flops = 0;
  double bytes = 0;  // This estimates its reads and writes from its shapes, and is 0 if they are unknown.
  std::int64_t communicates = 0;
};

struct ProfileFacts {
  TraceSource source{};
  std::int64_t rank = kNoRank;
  std::string device;      // The GPU's name, or empty if no GPU worked or the trace does not name it.
  Nanos at_ns = 0;         // The run's time when it was stored.
  std::int64_t steps = 0;  // It is 0 if the trace marks none, and everything in it then counts as one step.
  Nanos length_ns = 0;
  std::int64_t has_all_flops =
      0;  // It is 0 if shapes are missing, or multiplications ran where they cannot be counted.
  Nanos pageable_upload_ns = 0;
};

struct Profile {
  ProfileFacts facts;
  std::vector<ModuleFacts> modules;
  std::vector<OperatorTotals> operators;
};

}  // namespace stallwatch
