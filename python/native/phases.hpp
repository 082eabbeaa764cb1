// The process's training loop: one thread at a time, and the machine that follows its phases.
#pragma once

#include "hook_clock.hpp"
#include "native.hpp"
#include "phase_machine.hpp"

namespace stallwatch::native {

struct ProbeSink {
  static Nanos now() { return hook_time(); }
  static void show(Phase phase);
  static void move(Phase from, Phase to, Nanos time);
};

using Machine = PhaseMachine<ProbeSink>;

// Has the device time each phase too. False if it cannot.
bool time_phases_on(void* stream);

// Null on any other thread than the loop's.
Machine* own_machine();

// A device's backward pass runs its hooks on a thread of its own, while the loop's thread waits for it.
bool is_lent_by_backward();

// On a thread that is neither the loop's nor lent by it, these do nothing.
void enter_phase(Phase scope);
void leave_phase(Phase scope);

// False on any other thread than the loop's.
bool begin_fetch(Phase scope, Feed feed);
void note_step_to_machine();

}  // namespace stallwatch::native
