// Gradient checkpointing repeats the forward pass on a CPU, to save memory that is not short.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {

Findings find_recomputation(const Facts& facts) {
  constexpr double kWorthFixing = 0.15;
  // Keeping every activation can take several times the memory.
  constexpr std::int64_t kRoomForActivations = 4;
  const TrainingLoop* loop = facts.steady_loop();
  const StageReport* trainer = loop != nullptr ? loop->stage(kTrainer) : nullptr;
  if (trainer == nullptr || loop->is_on_gpu()) return {};
  const auto ram = std::ranges::find(facts.whole.memory, MemoryKind::ram, &MemoryTotals::kind);
  if (ram == facts.whole.memory.end() || ram->room_kib < kRoomForActivations * ram->most_kib) return {};
  const double share = known_share(facts.steady, kTrainer, known_frame::kRecomputing) * trainer->time.busy();
  if (share < kWorthFixing) return {};
  return {{.cause = Cause::recomputation,
           .target = kTrainer,
           .lost_s = share * facts.stretch.length(),
           .share = share,
           .evidence = SpareMemory{.used_mib = mib_of_kib(ram->most_kib), .free_mib = mib_of_kib(*ram->room_kib)},
           .fixes = {estimated_fix(facts, Setting::gradient_checkpointing, kOff, share)}}};
}

}  // namespace stallwatch
