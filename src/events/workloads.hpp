// What a job says about generating text, mapping over data and compiling. Each struct goes into a ring as data records,
// followed by its Kind. The numbers of the enumerations are stored in run files: add, never renumber.
#pragma once

#include "events/event.hpp"

namespace stallwatch {

// One decoding step has ended, with a token for each sequence of its batch.
struct TokenRecord {
  static constexpr Kind kKind = Kind::token;
  std::uint32_t duration_us = 0;  // This is the time since the step before, or since the request began.
  std::uint32_t sampling_us = 0;  // This part of it came after the model's call.
  std::uint32_t sequences = 0;
  std::uint32_t length = 0;  // The decoder's input has this many positions.
  std::uint32_t is_first = 0;
};

// One call of `generate` has ended. Its fields are in the order in which hooks/generation sends them.
struct RequestRecord {
  static constexpr Kind kKind = Kind::request;
  std::uint32_t prompts = 0;
  std::uint32_t sequences = 0;
  std::uint32_t prompt_tokens = 0;
  std::uint32_t prompt_positions = 0;     // These include padding.
  std::uint32_t trimmable_positions = 0;  // These are padding in every prompt of the batch.
  std::uint32_t tokens = 0;
  std::uint32_t counted_tokens = 0;  // Its TokenRecords have stood for this many.
  std::uint32_t finished_slots = 0;  // A sequence that had ended was decoded again this often.
  std::uint32_t rms_length = 0;      // This is the root of the mean square of the lengths of its sequences.
  std::uint32_t longest = 0;
  std::uint32_t cache_kib = 0;
  std::uint32_t uses_cache = 0;
  std::uint32_t is_streamed = 0;
  std::uint32_t body_kiloweights = 0;  // The decoder's layers multiply each position by these.
  std::uint32_t head_kiloweights = 0;  // Only the last position is multiplied by these.
  NameId place = kNoName;
};

enum class MapUnit : std::uint8_t { row, fit, task };
enum class MapLibrary : std::uint8_t { datasets, trl, joblib, scikit_learn };
// What became of a map's cache. Each of the last four is a reason for a miss.
enum class MapCache : std::uint8_t { none, hit, no_file, in_memory, disabled, unhashable };

// A map or a search has made progress since its last record. Its fields are in the order in which hooks/maps sends
// them.
struct MapRecord {
  static constexpr Kind kKind = Kind::map;
  std::uint32_t duration_us = 0;
  std::uint32_t items = 0;
  std::uint32_t calls = 0;  // It is 1 in a call's first record.
  std::uint32_t workers = 0;
  std::uint32_t uses_threads = 0;
  std::uint32_t send_us = 0;  // This estimates the time to pickle and unpickle one task.
  std::uint32_t unit = 0;
  std::uint32_t library = 0;
  std::uint32_t cache = 0;
  NameId name = kNoName;
  NameId function = kNoName;  // Its workers are a stage of this name.
  NameId place = kNoName;
};

enum class CompileReason : std::uint8_t { first, unknown, shape, type, structure, value, new_function };

struct CompileRecord {
  static constexpr Kind kKind = Kind::compile;
  std::uint32_t duration_us = 0;
  std::uint32_t reason = 0;
  NameId name = kNoName;
  NameId detail = kNoName;  // This says what changed.
  NameId place = kNoName;
};

}  // namespace stallwatch
