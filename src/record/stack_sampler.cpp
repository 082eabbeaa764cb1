#include "record/stack_sampler.hpp"

#include <algorithm>
#include <ranges>

#include "timeline/blame.hpp"

namespace stallwatch {

void StackSampler::sample(WatchedProcess& process, const WatchedThread& thread, Nanos now, Nanos weight) {
  if (!process.stack_reader || thread.python_state == 0) return;
  constexpr int kTries = 4;  // The stack can change while it is being read.
  std::optional<Stack> stack;
  for (int tries = 0; !stack && tries < kTries; ++tries) stack = process.stack_reader->read(thread.python_state);
  if (!stack || stack->empty()) return;
  count_sample(process.stack_reader->has_cut_the_last() && !is_importing(*stack), now);
  on_record_.insert(thread.label.id);
  journal_.add(StackSample{.time_ns = now,
                           .thread = thread.label.id,
                           .stage = journal_.names[thread.label.stage],
                           .weight_ns = weight,
                           .stack = std::move(*stack)});
}

// Truncated stacks are reported only if they are the majority, because a compiler or an import is briefly that deep.
void StackSampler::count_sample(bool is_cut, Nanos now) {
  constexpr std::size_t kFewestCutToReport = 10;
  static_assert(PythonStackReader::kDeepest == 256);
  ++samples_;
  if (!is_cut) return;
  ++cut_samples_;
  if (cut_samples_ >= kFewestCutToReport && 2 * cut_samples_ > samples_)
    journal_.note(now, NoteKind::unseen, "the outer frames of stacks that are over 256 frames deep");
}

void StackSampler::snapshot_next_threads(Nanos now) {
  constexpr std::size_t kThreadsAtOnce = 6;
  std::vector<std::pair<WatchedProcess*, const WatchedThread*>> threads;
  for (WatchedProcess& process : tree_.processes | std::views::values) {
    for (const WatchedThread& thread : process.threads | std::views::values) {
      if (!thread.ended && thread.python_state != 0) threads.emplace_back(&process, &thread);
    }
  }
  // When the whole job has ended, its last stacks are kept as they are, to show where it stopped.
  if (threads.empty()) return;
  const auto id_of = [](const auto& entry) { return entry.second->label.id; };
  std::erase_if(on_record_, [&](ThreadId id) {
    if (std::ranges::binary_search(threads, id, {}, id_of)) return false;
    journal_.add(StackSample{.time_ns = now, .thread = id});
    return true;
  });
  auto next =
      static_cast<std::size_t>(std::ranges::upper_bound(threads, last_snapshot_thread_, {}, id_of) - threads.begin());
  for (std::size_t left = std::min(threads.size(), kThreadsAtOnce); left > 0; --left) {
    const auto [process, thread] = threads[next++ % threads.size()];
    sample(*process, *thread, now, 0);
    last_snapshot_thread_ = thread->label.id;
  }
}

}  // namespace stallwatch
