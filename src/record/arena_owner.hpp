// Creates and owns the arena, which is the shared memory that the job's probes write their events to.
#pragma once

#include <string>

#include "base/descriptor.hpp"
#include "events/arena.hpp"
#include "events/secrets.hpp"

namespace stallwatch {

class ArenaOwner {
 public:
  // Throws Error if shared memory is unavailable.
  ArenaOwner();

  [[nodiscard]] arena::Header& header() const { return *header_.as<arena::Header>(); }
  [[nodiscard]] const SharedSecrets& secrets() const { return *secrets_.as<SharedSecrets>(); }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] bool uses_cycle_counter() const { return uses_cycle_counter_; }

  // Returns the value for arena::kVariable, given the process that keeps the arena open for the job.
  [[nodiscard]] std::string address(int holder_pid) const;
  // Discards unread records, so that the next recorder starts from the present.
  void forget_records() const;

  [[nodiscard]] Mapping map_ring(std::size_t index) const;
  // Returns the memory of consumed records to the system. Positions count records, as `tail` does.
  void release(std::size_t index, std::uint64_t from, std::uint64_t to) const;

 private:
  Descriptor file_;
  Mapping header_;
  Mapping secrets_;
  bool uses_cycle_counter_;
};

}  // namespace stallwatch
