// Brings a job's results into the results folder, and nowhere else. A file appears whole or not at all.
#pragma once

#include <deque>

#include "targets/link.hpp"

namespace stallwatch::targets {

inline constexpr const char* kDrafts = ".stallwatch-partial";

// Whatever takes a Link throws Error.
class Results {
 public:
  Results(std::filesystem::path folder, std::vector<std::string> patterns)
      : folder_(std::move(folder)), patterns_(std::move(patterns)) {}

  struct Scope {
    bool is_all = false;          // else only the files that have changed, and have then been left alone
    bool is_last_chance = false;  // the machine is about to be deleted
    bool may_be_torn = false;     // the job has not ended well, so a file that has shrunk is kept as NAME.previous
  };

  // Notes the files that are not here.
  void list(Link& link, Scope scope);
  // Brings a piece. A file that cannot be had is left until the others are here, and is then an Error.
  void fetch(Link& link);
  [[nodiscard]] bool is_done() const { return wanted_.empty() && fault_.empty(); }

 private:
  struct File {
    std::string path;
    std::int64_t size = 0;
    std::int64_t changed_at_ns = 0;
    bool may_change = false;  // and is taken all the same
    bool may_be_torn = false;
  };

  [[nodiscard]] std::filesystem::path place_of(const File& file) const;
  [[nodiscard]] std::filesystem::path draft_of(const File& file) const;
  bool store(const File& file, const Json& piece) const;

  std::filesystem::path folder_;
  std::vector<std::string> patterns_;
  std::deque<File> wanted_;
  std::string fault_;
};

}  // namespace stallwatch::targets
