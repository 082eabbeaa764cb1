// This process's mapping of the arena.
#pragma once

#include <cstdint>

#include "events/arena.hpp"

namespace stallwatch::probe {

struct Attachment {
  arena::Header* header = nullptr;  // This is null if the process is not being recorded.
  bool uses_cycle_counter = false;
  std::int32_t pid = 0;
  std::uint32_t late_recordings = 0;
};

extern constinit Attachment attachment;

// Maps the arena's header if the environment names one.
bool attach();

// Returns false in a child that has entered its own pid namespace.
bool recorder_knows_our_pid();

// Returns null if the arena can no longer be opened.
void* map_arena(std::size_t offset, std::size_t size);

// Adds this process's secret variables, or only the named one, to the tables of events/secrets.hpp.
void share_secrets(const char* only_name);

NameId intern(const char* text, std::size_t size);
// Interns a name from an unbounded set. Returns kNoName for a new name once the table holds `most`.
NameId intern_if_under(const char* text, std::size_t size, std::size_t most);

}  // namespace stallwatch::probe
