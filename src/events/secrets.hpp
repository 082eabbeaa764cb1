// Which variables are secret, and the shared memory through which a job tells of those that it sets itself.
//
// The recorder holds one such table behind the arena's rings, and the process that captures the job's output holds
// another. The job adds a variable before the call that sets it returns. So whoever reads the table after reading a
// text knows every secret that can be in that text. The table is never on a disk.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "events/arena.hpp"

namespace stallwatch {

// It names, with commas between, more variables that are secret.
inline constexpr const char* kSecretsVariable = "STALLWATCH_SECRETS";
// It has the address of the table for captured output, in the form of arena::kVariable.
inline constexpr const char* kCaptureVariable = "STALLWATCH_CAPTURE";

// Whether the name has `word`, which is given in lower case, and has it at the start or end of one of its own words.
inline bool has_word(std::string_view name, std::string_view word, bool at_start, bool at_end) {
  const auto same = [](char lower, char letter) { return (letter | 0x20) == lower; };
  const auto is_edge = [&](std::size_t at) { return at >= name.size() || name[at] == '_' || name[at] == '-'; };
  for (std::size_t at = 0; at + word.size() <= name.size(); ++at) {
    if (std::equal(word.begin(), word.end(), name.begin() + at, same) && (!at_start || is_edge(at - 1)) &&
        (!at_end || is_edge(at + word.size())))
      return true;
  }
  return false;
}

// It goes mostly by the last word, so that --max-tokens and --tokenizer stay readable.
inline bool sounds_secret(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"token", "key", "keys", "secret", "secrets", "password", "passwd", "passphrase", "authorization", "credential",
       "credentials", "bearer", "cookie", "signature", "webhook"});
  constexpr auto kLastWords = std::to_array<std::string_view>({"pass", "sig", "auth", "pwd", "pat", "dsn"});
  constexpr auto kAnyWords = std::to_array<std::string_view>({"secret", "password", "webhook"});
  if (name == "PWD") return false;
  // A number or a deployment at the end tells one of several apart, as in API_KEY_2 and API_KEY_PROD.
  for (const std::string_view word : {"prod", "production", "dev", "staging", "test"}) {
    const std::size_t edge = name.find_last_of('_');
    if (edge != std::string_view::npos && has_word(name.substr(edge + 1), word, true, true))
      name.remove_suffix(name.size() - edge);
  }
  const std::size_t letters = name.find_last_not_of("-_0123456789") + 1;
  if (name.find('_') < letters) name.remove_suffix(name.size() - letters);
  std::string_view last = name;
  last.remove_prefix(name.find_last_of("-_") + 1);
  return std::ranges::any_of(kEndings, [&](auto word) { return has_word(last, word, false, true); }) ||
         std::ranges::any_of(kLastWords, [&](auto word) { return has_word(last, word, true, true); }) ||
         std::ranges::any_of(kAnyWords, [&](auto word) { return has_word(name, word, true, true); });
}

// Whether `list`, as kSecretsVariable has it, holds that name.
inline bool is_listed(std::string_view name, std::string_view list) {
  while (!list.empty()) {
    const std::size_t size = std::min(list.find(','), list.size());
    if (name == list.substr(0, size)) return true;
    list.remove_prefix(std::min(size + 1, list.size()));
  }
  return false;
}

// A URL's password is secret whatever its variable is called.
inline bool may_hold_secret(std::string_view name, std::string_view value, std::string_view list) {
  return name != kSecretsVariable && !value.empty() &&
         (sounds_secret(name) || is_listed(name, list) || (value.contains("://") && value.contains('@')));
}

// The latest variables, each as "NAME=VALUE". A writer never waits, and a reader trusts nothing here.
struct SharedSecrets {
  static constexpr std::size_t kSlots = 256;

  struct Slot {
    std::atomic<std::uint32_t> ticket;  // 0 while the slot is being written
    std::atomic<std::uint32_t> size;
    std::array<char, 8184> text;

    [[nodiscard]] std::string_view entry() const { return {text.data(), std::min<std::size_t>(size, text.size())}; }
  };

  // What is too long for a slot is cut.
  void add(std::string_view entry) {
    entry = entry.substr(0, sizeof(Slot::text));
    for (std::size_t index = 0; index < slots_used(); ++index) {
      if (slots[index].ticket != 0 && slots[index].entry() == entry) return;
    }
    const std::uint32_t ticket = begun++;
    Slot& slot = slots[ticket % kSlots];
    slot.ticket = 0;
    std::ranges::copy(entry, slot.text.begin());
    slot.size = static_cast<std::uint32_t>(entry.size());
    slot.ticket = ticket + 1;
    ++finished;
  }

  [[nodiscard]] std::size_t slots_used() const { return std::min<std::size_t>(begun, kSlots); }

  std::atomic<std::uint32_t> begun;
  std::atomic<std::uint32_t> finished;
  std::array<Slot, kSlots> slots;
};

inline constexpr std::size_t kSecretsOffset = arena::ring_offset(arena::kRings);

}  // namespace stallwatch
