// Brings a job's results into the results folder, and nowhere else. A file appears whole or not at all.
#pragma once

#include <deque>

#include "targets/link.hpp"

namespace stallwatch::targets {

inline constexpr const char* kDrafts = ".stallwatch-partial";

// Whatever takes a Link throws LinkError. A file that cannot be read there or written here is passed over, and is told
// by `failure`.
class Results {
 public:
  explicit Results(const Books& books) : books_(books), folder_(books.machine.results_folder) {}

  enum class Scope : std::uint8_t {
    changed,       // the results that have changed, and have then been left alone
    results,       // all that the setting `results` asks for
    whole_folder,  // all that the job wrote in the run's folder there
    whole_pod      // the results, and then all that the job wrote anywhere
  };

  // Notes the files that are not here. Any scope but `changed` forgets earlier failures.
  void list(Link& link, Scope scope);
  // Brings a piece.
  void fetch(Link& link);
  [[nodiscard]] bool is_done() const { return wanted_.empty(); }
  [[nodiscard]] std::vector<std::string> wanted_names() const;
  // Empty if there has been none.
  [[nodiscard]] std::string failure() const;
  // Whether the pod's container was wiped before anything had listed what the job wrote in it.
  [[nodiscard]] bool is_loss_unknown() const { return is_loss_unknown_; }

  // Stores which files of the last list have not come, for `still_missing`. On a full disk it stores nothing.
  void note_missing() const;
  // Those of the files last noted that are not here now.
  [[nodiscard]] std::vector<std::string> still_missing() const;

 private:
  struct File {
    std::string name;
    std::string source;
    std::int64_t size = 0;
    std::int64_t changed_at_ns = 0;
    bool may_change = false;  // and is taken all the same
  };

  static File file_of(const Json& row);
  [[nodiscard]] bool is_here(const File& file) const;
  [[nodiscard]] std::filesystem::path make_way_for(const File& file) const;
  [[nodiscard]] std::filesystem::path draft_of(const File& file) const;
  bool store(const File& file, const Json& piece) const;
  void finish();

  const Books& books_;
  std::filesystem::path folder_;
  std::deque<File> wanted_;
  std::vector<File> failed_;
  std::vector<File> lost_;
  std::string first_failure_;
  bool is_loss_unknown_ = false;
};

// The first few, and a count of the rest.
std::string name_some(const std::vector<std::string>& names);

}  // namespace stallwatch::targets
