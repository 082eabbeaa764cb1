#include "runs/secrets.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <format>
#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "runs/secret_patterns.hpp"

namespace stallwatch {
namespace {

constexpr std::string_view kMask = "***";
// Short values match by accident, so the minimum length is lower only where a value is certainly secret.
constexpr std::size_t kShortestListed = 4;
constexpr std::size_t kShortestPassword = 6;
constexpr std::size_t kShortestSecret = 8;

// Replaces each part with the mask. The parts point into `text`, and may overlap.
std::string mask_parts(std::string_view text, std::vector<std::string_view> parts) {
  std::ranges::sort(parts, {}, [](std::string_view part) { return part.data(); });
  std::string masked;
  const char* done = text.begin();
  for (const std::string_view part : parts) {
    if (part.begin() >= done) masked.append(done, part.begin()).append(kMask);
    done = std::max(done, part.end());
  }
  return masked.append(done, text.end());
}

std::string mask_patterns(const std::string& text, MatchMode mode) {
  return mask_parts(text, find_secret_patterns(text, mode));
}

// Finds `value` in `text`, and also a prefix of it that is cut off by an ellipsis or by the end of a truncated text.
void find_value_in(std::string_view text, std::string_view value, bool is_cut, std::vector<std::string_view>& parts) {
  const std::string_view start = value.substr(0, kShortestSecret);
  for (std::string_view rest = text;; rest.remove_prefix(1)) {
    const auto* found = static_cast<const char*>(memmem(rest.data(), rest.size(), start.data(), start.size()));
    if (found == nullptr) return;
    rest = {found, text.end()};
    const std::string_view part(found, std::ranges::mismatch(rest, value).in1);
    const std::string_view after = rest.substr(part.size());
    if (part == value || after.starts_with("…") || after.starts_with("...") || (is_cut && after.empty()))
      parts.push_back(part);
  }
}

std::string percent_encoded(std::string_view value, std::string_view kept) {
  std::string encoded;
  for (const char letter : value) {
    const auto byte = static_cast<unsigned char>(letter);
    encoded += std::isalnum(byte) != 0 || kept.contains(letter) ? std::string(1, letter) : std::format("%{:02X}", byte);
  }
  return encoded;
}

// Escapes the value as JSON and Python's repr do between such quotes.
std::string escaped_within(std::string_view value, char quote) {
  std::string escaped;
  for (const char letter : value) {
    if (letter == quote || letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

// Escapes the value as Python does when it prints bytes.
std::string with_escaped_bytes(std::string_view value) {
  std::string escaped;
  for (const char letter : value) {
    const auto byte = static_cast<unsigned char>(letter);
    escaped += byte < 0x80 ? std::string(1, letter) : std::format("\\x{:02x}", byte);
  }
  return escaped;
}

// Escapes the value as json.dumps does.
std::string as_ascii_json(std::string_view value) {
  const std::string quoted = nlohmann::json(value).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

// Turns a line such as `export NAME = "VALUE"  # comment` into "NAME=VALUE".
std::string entry_of_dotenv_line(std::string_view line) {
  const std::size_t equals = line.find('=');
  const auto words = split(line.substr(0, equals), " \t#");
  if (equals == std::string_view::npos || words.empty()) return "";
  std::string_view value = trim(line.substr(equals + 1));
  if (value.starts_with('"') || value.starts_with('\'')) {
    value = value.substr(1, value.find(value.front(), 1) - 1);
  } else {
    value = trim(value.substr(0, value.find(" #")));
  }
  return std::format("{}={}", words.back(), value);
}

}  // namespace

Secrets::Secrets(const std::vector<std::string>& environment) {
  const std::string list = std::string(kSecretsVariable) + '=';
  for (const std::string& entry : environment) {
    if (entry.starts_with(list)) listed_ += entry.substr(list.size()) + ',';
  }
  for (const std::string& entry : environment) add_variable(entry);
}

void Secrets::add_dotenv_files(const std::filesystem::path& folder) {
  constexpr std::size_t kMostBytes = 1 << 16;
  for (std::filesystem::path above = folder;; above = above.parent_path()) {
    for (const char* name : {".env", ".env.local", ".env.production", ".env.development", ".env.staging"}) {
      // Some password managers make .env a pipe, which only the job may open.
      std::error_code unreadable;
      if (!std::filesystem::is_regular_file(above / name, unreadable)) continue;
      const std::string text = open_to_read(above / name).read_at(0, kMostBytes);
      for (const std::string_view line : split(text, "\r\n")) add_variable(entry_of_dotenv_line(line));
    }
    if (above == above.parent_path()) return;
  }
}

void Secrets::add_command(const std::vector<std::string>& command) {
  bool follows_option = false;
  for (const std::string& argument : command) {
    const auto parts =
        follows_option ? std::vector<std::string_view>{argument} : find_secret_patterns(argument, MatchMode::keys_only);
    for (const std::string_view part : parts) {
      if (looks_generated(part)) add_spellings("", part);
    }
    follows_option = is_secret_option(argument);
  }
}

void Secrets::add_variable(std::string_view entry) {
  const std::size_t equals = entry.find('=');
  if (equals == std::string_view::npos) return;
  const std::string_view name = entry.substr(0, equals);
  const std::string_view value = trim(entry.substr(equals + 1));
  const bool is_notify = name == kNotifyVariable;
  if (!is_notify && !may_hold_secret(name, value, listed_)) return;
  for (const std::string_view part : find_secret_patterns(value, MatchMode::keys_only)) {
    const std::string_view password = part.substr(part.find(':') + 1);
    if (password.size() >= kShortestSecret) add_spellings(name, password);
  }
  const bool is_listed_name = is_listed(name, listed_);
  if (!is_notify && !is_listed_name && !sounds_secret(name)) return;
  // A failing client often prints a URL's path separately from its host.
  for (const std::string_view word : split(value, " \t\n'\"")) {
    if (!word.starts_with("http://") && !word.starts_with("https://")) continue;
    add_spellings(name, word);
    const std::string_view path = word.substr(std::min(word.find('/', word.find("//") + 2), word.size()));
    if (path.size() > kShortestSecret) add_spellings(name, path.substr(1));
    for (const std::string_view piece : split(path, "/?&=")) {
      if (looks_generated(piece)) add_value(name, piece);
    }
  }
  const bool is_password = has_word(name, "pass", false, false) || has_word(name, "secret", false, false);
  const std::size_t shortest = is_listed_name ? kShortestListed : is_password ? kShortestPassword : kShortestSecret;
  if (!is_notify && value.size() >= shortest) add_spellings(name, value);
}

void Secrets::add_spellings(std::string_view name, std::string_view value) {
  constexpr std::size_t kShortestLine = 16;
  add_value(name, value);
  for (const char quote : {'"', '\''}) add_value(name, escaped_within(value, quote));
  add_value(name, as_ascii_json(value));
  add_value(name, with_escaped_bytes(escaped_within(value, '\'')));
  for (const char* kept : {"-_.~", "-_.~/"}) add_value(name, percent_encoded(value, kept));
  // A log may prefix each line of a private key with a time or a rank, so each line is a secret too.
  for (const std::string_view line : split(value, "\r\n")) {
    if (trim(line).size() >= kShortestLine) add_value(name, trim(line));
  }
}

// A variable that keeps changing evicts its own old values, so that it cannot push out the other secrets.
void Secrets::add_value(std::string_view name, std::string_view value) {
  constexpr std::ptrdiff_t kMostOfOneName = 128;
  constexpr std::size_t kMostValues = 2048;
  if (value.empty() || std::ranges::contains(known_, value, &Secret::value)) return;
  if (std::ranges::count(known_, name, &Secret::name) == kMostOfOneName)
    known_.erase(std::ranges::find(known_, name, &Secret::name));
  if (known_.size() == kMostValues) known_.pop_front();
  known_.push_back({.name = std::string(name), .value = std::string(value)});
}

void Secrets::read_table() {
  if (table_ == nullptr || table_->finished == entries_read_) return;
  entries_read_ = table_->finished;
  const std::size_t used = table_->slots_used();
  const std::size_t oldest = table_->begun;
  for (std::size_t step = 0; step < used; ++step) {
    const std::size_t index = (oldest + step) % used;
    const SharedSecrets::Slot& slot = table_->slots[index];
    const std::uint32_t ticket = slot.ticket;
    if (ticket == 0 || std::exchange(tickets_read_[index], ticket) == ticket) continue;
    const std::string entry(slot.entry());
    if (slot.ticket == ticket) add_variable(entry);
  }
}

std::vector<Secrets::Secret> Secrets::found_in(const std::vector<std::string>& texts) const {
  std::vector<Secret> found;
  std::ranges::copy_if(known_, std::back_inserter(found), [&](const Secret& secret) {
    return std::ranges::any_of(texts, [&](const std::string& text) { return text.contains(secret.value); });
  });
  return found;
}

std::string Secrets::mask_name(std::string_view text, bool is_cut) {
  if (text.empty()) return "";
  read_table();
  std::vector<std::string_view> parts;
  for (const Secret& secret : known_) find_value_in(text, secret.value, is_cut, parts);
  return mask_parts(text, std::move(parts));
}

// Values come first, since a shape may end in the middle of one.
std::string Secrets::mask_message(std::string_view text, bool is_cut) {
  return mask_patterns(mask_name(text, is_cut), MatchMode::any_value);
}

std::string Secrets::mask_output(std::string_view text) { return mask_patterns(mask_name(text), MatchMode::keys_only); }

std::vector<std::string> Secrets::mask_command(const std::vector<std::string>& command) {
  std::vector<std::string> masked;
  bool follows_option = false;
  for (const std::string& argument : command) {
    masked.push_back(follows_option && !argument.starts_with("--") ? std::string(kMask) : mask_message(argument));
    follows_option = is_secret_option(argument);
  }
  return masked;
}

std::size_t Secrets::place_to_split(std::string_view text, std::size_t wanted) {
  read_table();
  for (std::size_t before = text.size() + 1; std::exchange(before, wanted) != wanted;) {
    for (const Secret& secret : known_) {
      const std::string_view value = secret.value;
      for (std::size_t at = wanted - std::min(wanted, value.size() - 1); at < wanted; ++at) {
        if (value.starts_with(text.substr(at, value.size()))) wanted = at;
      }
    }
  }
  return wanted;
}

std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment) {
  return Secrets(environment).mask_command(command);
}

bool has_masks(const std::vector<std::string>& command) {
  return std::ranges::any_of(command, [](const std::string& word) { return word.contains(kMask); });
}

}  // namespace stallwatch
