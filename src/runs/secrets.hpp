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

// Holds one job's known secret values, and masks text by those values and by the patterns of typical secrets.
class Secrets {
 public:
  struct Secret {
    std::string name;  // The variable's name, or empty for a key found in the command.
    std::string value;
  };

  Secrets() = default;
  // Collects the secrets among the variables, each given as "NAME=VALUE".
  explicit Secrets(const std::vector<std::string>& environment);

  // Adds the secrets of the .env files in `folder` and its parents, which the job may load without our seeing it.
  void add_dotenv_files(const std::filesystem::path& folder);
  // Adds the keys among the command's arguments, which the job may print.
  void add_command(const std::vector<std::string>& command);
  // From now on, also masks the secrets that the job adds to `table`. The table must outlive this object.
  void follow(const SharedSecrets& table) { table_ = &table; }

  // Returns the known secrets that occur in any of the texts.
  [[nodiscard]] std::vector<Secret> found_in(const std::vector<std::string>& texts) const;

  // Masks only known values. With `is_cut`, also masks the start of a secret at the end of the text.
  std::string mask_name(std::string_view text, bool is_cut = false);
  // These two also mask the value after any secret-sounding name, passwords in URLs, and well-known token formats.
  std::string mask_message(std::string_view text, bool is_cut = false);
  std::vector<std::string> mask_command(const std::vector<std::string>& command);
  // Masks like mask_message, but keeps an ordinary word after "key:" or "token=", since logs are full of those.
  std::string mask_output(std::string_view text);

  // Returns the last position up to `wanted` at which a growing text can be split without splitting a secret.
  std::size_t place_to_split(std::string_view text, std::size_t wanted);

 private:
  void add_variable(std::string_view entry);
  void add_spellings(std::string_view name, std::string_view value);
  void add_value(std::string_view name, std::string_view value);
  void read_table();

  std::deque<Secret> known_;  // The oldest comes first.
  std::string listed_;        // The names listed in kSecretsVariable, separated by commas.
  const SharedSecrets* table_ = nullptr;
  std::uint32_t entries_read_ = 0;
  std::array<std::uint32_t, SharedSecrets::kSlots> tickets_read_{};
};

// This is shorthand for Secrets(environment).mask_command(command).
std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment);

// Returns whether masking may have changed the command.
bool has_masks(const std::vector<std::string>& command);

}  // namespace stallwatch
