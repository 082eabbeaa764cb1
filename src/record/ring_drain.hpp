// Drains the rings, keeps their memory small, and frees those that are no longer used.
#pragma once

#include <vector>

#include "record/arena_owner.hpp"
#include "record/ring_decoder.hpp"

namespace stallwatch {

class RingDrain {
 public:
  RingDrain(const ArenaOwner& arena, TickClock& clock, JobTree& tree, Journal& journal);

  // Resumes from the current tails, for an arena that an earlier recorder has read.
  void start_in_mid_stream();
  // Reads all rings and advances the clock. Returns how full the fullest ring was, from 0 to 1.
  double drain();
  // Frees the rings of exited processes. Drain once more after finding them gone, and before calling this.
  void free_rings_of_gone();
  // Sets the counts of events and drops since the last call, and their estimated cost to the job.
  void account(JobTotals& totals);

 private:
  struct Ring {
    int owner = 0;
    bool retired = false;
    Mapping records;
    std::uint64_t head = 0;
    std::uint64_t read = 0;
    std::uint64_t released = 0;  // The tail as it was last published to the writer.
    std::uint64_t dropped = 0;
    RingDecoder::State state;
  };

  double drain_ring(std::size_t index, Nanos elapsed);
  void free_ring(std::size_t index);

  const ArenaOwner& arena_;
  TickClock& clock_;
  JobTree& tree_;
  Journal& journal_;
  RingDecoder decoder_;
  std::vector<Ring> rings_;
  std::int64_t dropped_ = 0;
  std::uint64_t hook_ns_ = 0;
  double event_cost_ns_;
  double cpu_reading_cost_ns_;
};

}  // namespace stallwatch
