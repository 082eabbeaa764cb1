// The recorder's side of the arena.
#pragma once

#include <string>

#include "base/descriptor.hpp"
#include "events/arena.hpp"
#include "events/secrets.hpp"

namespace stallwatch {

class ArenaOwner {
 public:
  // Throws Error.
  ArenaOwner();

  [[nodiscard]] arena::Header& header() const { return *header_.as<arena::Header>(); }
  [[nodiscard]] const SharedSecrets& secrets() const { return *secrets_.as<SharedSecrets>(); }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] bool uses_cycle_counter() const { return uses_cycle_counter_; }

  // The value for arena::kVariable, given the process that holds the arena for the job.
  [[nodiscard]] std::string address(int holder_pid) const;
  // For the next recorder, which is to start from now.
  void forget_records() const;

  [[nodiscard]] Mapping map_ring(std::size_t index) const;
  // Gives the memory of records that have been read back to the system. Positions are as `tail` counts them.
  void release(std::size_t index, std::uint64_t from, std::uint64_t to) const;

 private:
  Descriptor file_;
  Mapping header_;
  Mapping secrets_;
  bool uses_cycle_counter_;
};

}  // namespace stallwatch
