// Downloads a job's results, and never writes outside the results folder. Each file appears atomically.
#pragma once

#include <deque>

#include "targets/connection.hpp"

namespace stallwatch::targets {

inline constexpr const char* kDrafts = ".stallwatch-partial";

// Methods that take a Connection throw ConnectionError. A file that cannot be read or written is skipped, and `failure`
// reports it.
class Results {
 public:
  explicit Results(const RemoteState& remote) : remote_(remote), folder_(remote.machine.results_folder) {}

  enum class Scope : std::uint8_t {
    changed,       // Results that have changed and then been unmodified for a moment.
    results,       // Everything that the `results` setting selects.
    whole_folder,  // Everything that the job wrote in the run's remote folder.
    whole_pod      // The results, and then everything that the job wrote anywhere.
  };

  // Queues the files that are missing locally. Any scope but `changed` clears earlier failures.
  void list(Connection& connection, Scope scope);
  // Downloads the next few megabytes of the queue.
  void fetch(Connection& connection);
  [[nodiscard]] bool is_done() const { return wanted_.empty(); }
  [[nodiscard]] std::vector<std::string> wanted_names() const;
  // Describes the first failure, or returns an empty string.
  [[nodiscard]] std::string failure() const;
  // Returns whether the pod's container was wiped before its files had been listed.
  [[nodiscard]] bool is_loss_unknown() const { return is_loss_unknown_; }

  // Saves which listed files have not been fetched, for `still_missing`. On a full disk it saves nothing.
  void note_missing() const;
  // Returns those of the saved names that are still missing locally.
  [[nodiscard]] std::vector<std::string> still_missing() const;

 private:
  struct File {
    std::string name;
    std::string source;
    std::int64_t size = 0;
    std::int64_t changed_at_ns = 0;
    bool may_change = false;  // If this is set, the file is accepted even if it changes during the download.
  };

  static File file_of(const Json& row);
  [[nodiscard]] bool is_here(const File& file) const;
  [[nodiscard]] std::filesystem::path make_way_for(const File& file) const;
  [[nodiscard]] std::filesystem::path draft_of(const File& file) const;
  bool store(const File& file, const Json& piece) const;
  void finish();

  const RemoteState& remote_;
  std::filesystem::path folder_;
  std::deque<File> wanted_;
  std::vector<File> failed_;
  std::vector<File> lost_;
  std::string first_failure_;
  bool is_loss_unknown_ = false;
};

// Returns the first few names and a count of the rest.
std::string name_some(const std::vector<std::string>& names);

}  // namespace stallwatch::targets
