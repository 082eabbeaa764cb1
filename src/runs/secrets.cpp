#include "runs/secrets.hpp"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::string_view kMask = "***";
constexpr auto kNowhere = std::string_view::npos;

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '-'; }

// By its ending, so that --max-tokens and --tokenizer stay readable.
bool sounds_secret(std::string_view name) {
  static const auto endings = split(
      "token key keys secret secrets password passwd pwd pass passphrase auth authorization credential credentials "
      "bearer cookie signature sig",
      " ");
  static const auto last_word_only = split("pass sig auth pwd", " ");
  const std::string lower = lowercase(name);
  const auto words = split(lower, "-_");
  if (words.empty() || name == "PWD") return false;
  if (std::ranges::contains(words, "secret") || std::ranges::contains(words, "password")) return true;
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return std::ranges::contains(last_word_only, ending) ? words.back() == ending : words.back().ends_with(ending);
  });
}

bool looks_like_a_token(std::string_view word) {
  static const auto prefixes =
      split("hf_ sk- ghp_ gho_ ghs_ github_pat_ glpat- xoxb- xoxp- rpa_ AKIA ASIA AIza eyJ", " ");
  return word.size() >= 20 &&
         std::ranges::any_of(
             word, [](unsigned char letter) { return std::islower(letter) == 0 && letter != '_' && letter != '-'; }) &&
         std::ranges::any_of(prefixes, [&](std::string_view prefix) { return word.starts_with(prefix); });
}

// Masks inside one argument, which may be a whole shell script.
class Masker {
 public:
  explicit Masker(std::string_view text) : rest_(text) {}

  std::string mask() {
    while (!rest_.empty()) {
      const auto size = static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_name_letter) - rest_.begin());
      const std::string_view word = rest_.substr(0, size);
      if (word.empty()) {
        keep(1);
      } else if (looks_like_a_token(word)) {
        hide(rest_.find_first_of(" \t\n'\"&;,@"));
      } else {
        keep(size);
        if (rest_.starts_with("://")) mask_user_info();
        if (sounds_secret(word)) mask_value(word);
      }
    }
    return masked_;
  }

 private:
  void keep(std::size_t size) {
    size = std::min(size, rest_.size());
    masked_ += rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  void hide(std::size_t size) {
    size = std::min(size, rest_.size());
    if (size > 0) masked_ += kMask;
    rest_.remove_prefix(size);
  }

  void mask_user_info() {
    keep(3);
    const std::string_view url = rest_.substr(0, rest_.find_first_of(" \t\n"));
    const std::string_view authority = url.substr(0, url.find('/'));
    // What follows a colon is a port, or else a password, which people leave a slash in.
    const bool has_password = authority.contains(':') && !authority.contains('@') &&
                              !parse_integer(authority.substr(authority.rfind(':') + 1));
    const std::size_t at = (has_password ? url : authority).rfind('@');
    if (at != kNowhere) hide(at);
  }

  void mask_value(std::string_view name) {
    const bool is_whole_argument = masked_.size() == name.size();
    const std::size_t sign = rest_.find_first_not_of("'\" ");
    const bool is_assigned = sign != kNowhere && (rest_[sign] == '=' || rest_[sign] == ':');
    if (is_assigned) keep(sign + 1);
    if (!is_assigned && !(rest_.starts_with(' ') && (name.starts_with('-') || lowercase(name) == "bearer"))) return;
    keep(rest_.find_first_not_of(' '));
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      const char quote = rest_.front();
      keep(1);
      hide(rest_.find(quote));
    } else if (lowercase(name).ends_with("authorization")) {
      hide(rest_.find_first_of("'\"\n"));
    } else {
      hide(is_whole_argument ? kNowhere : rest_.find_first_of(" \t\n'\"&;"));
    }
  }

  std::string_view rest_;
  std::string masked_;
};

}  // namespace

std::vector<std::string> secrets_in(const std::vector<std::string>& environment) {
  constexpr std::size_t kShortestSecret = 8;
  std::vector<std::string_view> named;
  for (const std::string_view variable : environment) {
    if (variable.starts_with(kSecretsVariable)) named = split(variable, "=,");
  }
  std::vector<std::string> secrets;
  for (const std::string& variable : environment) {
    const std::size_t equals = variable.find('=');
    const std::string_view name = std::string_view(variable).substr(0, equals);
    if (equals != kNowhere && variable.size() - equals > kShortestSecret && name != kSecretsVariable &&
        (sounds_secret(name) || std::ranges::contains(named, name)))
      secrets.push_back(variable.substr(equals + 1));
  }
  return secrets;
}

std::string mask_text(std::string_view text, const std::vector<std::string>& secrets) {
  std::string masked = Masker(text).mask();
  for (const std::string& secret : secrets) {
    for (std::size_t at = 0; (at = masked.find(secret, at)) != kNowhere; at += kMask.size())
      masked.replace(at, secret.size(), kMask);
  }
  return masked;
}

std::vector<std::string> mask_secrets(const std::vector<std::string>& command,
                                      const std::vector<std::string>& environment) {
  std::vector<std::string> masked;
  const std::vector<std::string> secrets = secrets_in(environment);
  bool value_is_secret = false;
  for (const std::string& argument : command) {
    masked.push_back(value_is_secret && !argument.starts_with("--") ? std::string(kMask)
                                                                    : mask_text(argument, secrets));
    value_is_secret =
        argument.starts_with('-') && std::ranges::all_of(argument, is_name_letter) && sounds_secret(argument);
  }
  return masked;
}

bool has_masks(const std::vector<std::string>& command) {
  return std::ranges::any_of(command, [](const std::string& word) { return word.contains(kMask); });
}

}  // namespace stallwatch
