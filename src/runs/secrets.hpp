// Keeps keys and tokens out of what a run stores. docs/privacy.md has the rules.
#pragma once

#include <array>
#include <deque>
#include <filesystem>
#include <string>
#include <vector>

#include "events/secrets.hpp"

namespace stallwatch {

inline constexpr const char* kNotifyVariable = "STALLWATCH_NOTIFY";

// The secret values of one job, and the masking of texts by those values and by the shapes that secrets have.
class Secrets {
 public:
  struct Secret {
    std::string name;  // of its variable; empty for a key from the command
    std::string value;
  };

  Secrets() = default;
  // Takes the secrets among the variables ("NAME=VALUE").
  explicit Secrets(const std::vector<std::string>& environment);

  // Takes those of the .env files in that folder and above it, which the job may load in ways that we do not see.
  void add_dotenv_files(const std::filesystem::path& folder);
  // Takes the keys among its arguments, which the job may print.
  void add_command(const std::vector<std::string>& command);
  // From now on each text is also masked by what the job has added to that table, which must outlive this.
  void follow(const SharedSecrets& table) { table_ = &table; }

  // The known secrets that stand in any of the texts.
  [[nodiscard]] std::vector<Secret> found_in(const std::vector<std::string>& texts) const;

  // Masks by value alone. With `is_cut`, the start of a secret at the text's end is masked too.
  std::string mask_name(std::string_view text, bool is_cut = false);
  // These also mask the value after any secret-sounding name, passwords in URLs, and well-known tokens.
  std::string mask_message(std::string_view text, bool is_cut = false);
  std::vector<std::string> mask_command(const std::vector<std::string>& command);
  // As mask_message, but an ordinary word after "key:" or "token=" stays, since logs are full of those.
  std::string mask_output(std::string_view text);

  // The last place up to `wanted` where a text that will go on can be split without splitting a secret.
  std::size_t place_to_split(std::string_view text, std::size_t wanted);

 private:
  void add_variable(std::string_view entry);
  void add_spellings(std::string_view name, std::string_view value);
  void add_value(std::string_view name, std::string_view value);
  void read_table();

  std::deque<Secret> known_;  // oldest first
  std::string listed_;        // as kSecretsVariable has them
  const SharedSecrets* table_ = nullptr;
  std::uint32_t entries_read_ = 0;
  std::array<std::uint32_t, SharedSecrets::kSlots> tickets_read_{};
};

// Secrets(environment).mask_command(command).
std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment);

// Whether masking may have changed it.
bool has_masks(const std::vector<std::string>& command);

}  // namespace stallwatch
