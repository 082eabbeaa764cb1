#include "runs/secret_patterns.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "events/secrets.hpp"

namespace stallwatch {
namespace {

constexpr auto kNowhere = std::string_view::npos;

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }
constexpr bool is_letter(char letter) { return is_small_letter(letter) || (letter >= 'A' && letter <= 'Z'); }
constexpr bool is_alphanumeric(char letter) { return is_letter(letter) || is_digit(letter); }
constexpr bool is_name_letter(char letter) { return is_alphanumeric(letter) || letter == '_' || letter == '-'; }

// Returns whether `is_wanted` holds for any alphanumeric run in `text`.
bool has_run(std::string_view text, const auto& is_wanted) {
  for (const auto* begin = text.begin(); begin != text.end();) {
    const auto* end = std::find_if_not(begin, text.end(), is_alphanumeric);
    if (is_wanted(std::string_view(begin, end))) return true;
    begin = std::find_if(end, text.end(), is_alphanumeric);
  }
  return false;
}

class PatternFinder {
 public:
  PatternFinder(std::string_view text, MatchMode mode)
      : text_(text), rest_(text), takes_any_(mode == MatchMode::any_value) {}

  std::vector<std::string_view> find() {
    while (!rest_.empty()) {
      std::size_t size = 0;
      while (size < rest_.size() && is_name_letter(rest_[size])) ++size;
      const std::string_view word = rest_.substr(0, size);
      if (word.empty()) {
        pass(1);
      } else if (is_well_known_token(word)) {
        take(rest_.find_first_of(" \t\r\n'\"&;,@"));
      } else {
        pass(size);
        if (rest_.starts_with("://")) {
          find_user_info();
        } else if (size > 2) {
          find_value(word);
        }
      }
    }
    return found_;
  }

 private:
  void pass(std::size_t size) { rest_.remove_prefix(std::min(size, rest_.size())); }

  void take(std::size_t size) {
    if (size > 0 && !rest_.empty()) found_.push_back(rest_.substr(0, size));
    pass(size);
  }

  [[nodiscard]] bool is_well_known_token(std::string_view word) const {
    static const auto prefixes =
        split("hf_ sk- ghp_ gho_ ghs_ github_pat_ glpat- xoxb- xoxp- rpa_ AKIA ASIA AIza eyJ", " ");
    return word.size() >= 20 &&
           std::ranges::any_of(prefixes, [&](std::string_view prefix) { return word.starts_with(prefix); }) &&
           has_run(word, [&](std::string_view run) {
             return (takes_any_ || run.size() >= 16) && !std::ranges::all_of(run, is_small_letter);
           });
  }

  void find_user_info() {
    constexpr std::size_t kLongestUrl = 8192;
    pass(3);
    std::string_view url = rest_.substr(0, kLongestUrl);
    url = url.substr(0, url.find_first_of(" \t\r\n"));
    const std::string_view authority = url.substr(0, url.find('/'));
    // A colon is followed by a port or by a password, and people often leave a slash unescaped in a password.
    const bool has_password = authority.contains(':') && !authority.contains('@') &&
                              !parse_integer(authority.substr(authority.rfind(':') + 1));
    const std::size_t at = (has_password ? url : authority).rfind('@');
    if (at != kNowhere && (takes_any_ || url.find(':') < at || looks_generated(url.substr(0, at)))) take(at);
  }

  // Returns the length of the separator between a name and its value, as in `NAME=`, `"name": `, `["NAME"] = `,
  // `("NAME", ` and `--name `.
  [[nodiscard]] std::size_t separator_size(std::string_view name) const {
    std::size_t at = 0;
    while (at < rest_.size() && (rest_[at] == ' ' || rest_[at] == '\'' || rest_[at] == '"' || rest_[at] == ']')) ++at;
    if (at == rest_.size()) return 0;
    if (rest_[at] == '=' || rest_[at] == ':') return at + 1;
    const std::string_view before(text_.begin(), name.begin());
    const bool is_first_argument = before.ends_with("(\"") || before.ends_with("('");
    if (rest_[at] == ',' && is_first_argument && std::ranges::none_of(name, is_small_letter)) return at + 1;
    return rest_.starts_with(' ') && (name.starts_with('-') || name == "Bearer" || name == "bearer") ? 1 : 0;
  }

  void find_value(std::string_view name) {
    const std::size_t separator = separator_size(name);
    if (separator == 0 || !sounds_secret(name)) return;
    pass(separator);
    pass(rest_.find_first_not_of(' '));
    const bool is_header = has_word(name, "authorization", false, true);
    const bool is_whole_argument = takes_any_ && name.begin() == text_.begin();
    std::string ends = is_header ? "'\"\r\n" : is_whole_argument ? "" : " \t\r\n'\"&;";
    if (rest_.starts_with('"') || rest_.starts_with('\'')) {
      ends = rest_.front() + std::string(takes_any_ ? "" : "\r\n");
      pass(1);
    }
    constexpr std::size_t kLongestValue = 8192;
    std::string_view value = takes_any_ ? rest_ : rest_.substr(0, kLongestValue);
    value = value.substr(0, value.find_first_of(ends));
    if (takes_any_ || is_header || has_word(name, "passw", false, false) || looks_generated(value)) take(value.size());
  }

  std::string_view text_;
  std::string_view rest_;
  bool takes_any_;
  std::vector<std::string_view> found_;
};

}  // namespace

std::vector<std::string_view> find_secret_patterns(std::string_view text, MatchMode mode) {
  return PatternFinder(text, mode).find();
}

bool is_secret_option(std::string_view argument) {
  return argument.starts_with('-') && std::ranges::all_of(argument, is_name_letter) && sounds_secret(argument);
}

bool looks_generated(std::string_view value) {
  return has_run(value, [](std::string_view run) {
    return run.size() >= 10 && std::ranges::any_of(run, is_digit) && std::ranges::any_of(run, is_letter);
  });
}

}  // namespace stallwatch
