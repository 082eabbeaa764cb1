// What a training loop is doing. The numbers are stored in run files: add, never renumber.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stallwatch {

// The stages of a training loop.
inline constexpr const char* kTrainer = "trainer";
inline constexpr const char* kLoader = "loader";
inline constexpr const char* kEvaluationLoader = "eval_loader";

enum class Phase : std::uint8_t {
  startup,
  input,
  forward,
  backward,
  optimizer,
  evaluation,
  checkpoint,
  other,
  // Each of the rest is reported as a part of one of those.
  compile,
  recompile,
  gc,
  worker_start,  // of a loader's processes, up to their first batch, and their end
  forward_exchange,
  backward_exchange,
  other_exchange,
};

inline constexpr std::size_t kReportedPhases = 8;
inline constexpr std::size_t kPhases = 15;

inline constexpr std::array<const char*, kPhases> kPhaseNames{
    "startup",       "input",   "forward",   "backward", "optimizer",    "evaluation",       "checkpoint",
    "other",         "compile", "recompile", "gc",       "worker_start", "forward_exchange", "backward_exchange",
    "other_exchange"};

constexpr std::size_t index_of(Phase phase) { return static_cast<std::size_t>(phase); }
constexpr const char* name_of(Phase phase) { return kPhaseNames[index_of(phase)]; }

constexpr Phase reported_as(Phase phase) {
  switch (phase) {
    case Phase::compile: return Phase::startup;
    case Phase::worker_start: return Phase::input;
    case Phase::forward_exchange: return Phase::forward;
    case Phase::backward_exchange: return Phase::backward;
    default: return index_of(phase) < kReportedPhases ? phase : Phase::other;
  }
}

// What a process says about its training. A later value replaces an earlier one.
enum class TrainingField : std::uint8_t {
  rank,
  ranks,
  position,     // the steps made so far, those before a resume included
  total_steps,  // 0: not known after all
  parameters,   // that its optimizers hold, as the bits of a float
  warm,         // its first steps came before the record
  pass,         // over a loader begins; 1 if it is for an evaluation
  late_skip,    // a step that was counted turns out to have been skipped, as the device has only now told
  profiling,    // 1 as a profile begins to slow the process, and 0 as it has ended
};

constexpr bool is_exchange(Phase phase) { return phase >= Phase::forward_exchange; }

}  // namespace stallwatch
