// The user's real job, as the search sees it.
#pragma once

#include <memory>

#include "record/interruptions.hpp"
#include "record/launcher.hpp"
#include "trials/trial_folder.hpp"
#include "tuning/trial_job.hpp"

namespace stallwatch {

class TrialLaunch;

// From its construction on, SIGINT and SIGTERM end the search and not the process.
class LiveJob : public tuning::TrialJob {
 public:
  // With `is_asked_for`, the user has named the settings, so they are offered even where they promise little.
  LiveJob(Launch job, Nanos budget, bool is_asked_for);
  ~LiveJob() override;

  void launch(const tuning::Config& config, Figure timeout_s) override;
  tuning::Block measure(const tuning::BlockRequest& request) override;
  tuning::Diagnosis diagnose() override;
  std::vector<tuning::Offer> offers(const tuning::Config& config, std::optional<std::int64_t> total_steps) override;
  tuning::Check check(const tuning::Config& before, const tuning::Config& after,
                      std::optional<Setting> setting) override;
  [[nodiscard]] double elapsed_s() const override;

  // Ends the last launch and undoes its writes. Throws Error if that fails.
  void finish();
  [[nodiscard]] const std::string& gpu() const { return gpu_; }

 private:
  Launch job_;
  Nanos began_ = monotonic_now();
  Nanos budget_;
  bool is_asked_for_;
  bool trains_ = false;
  Interruptions interruptions_;
  TrialFolder folder_;
  std::unique_ptr<TrialLaunch> launch_;
  std::string gpu_;
  tuning::Config current_;
  std::int64_t own_workers_ = 0;
  std::map<std::string, std::string> untuned_form_;
};

// Adds the variables through which the job's Python gets these settings.
void pass_settings(Launch& job, const tuning::Config& config);

// Returns the processor and the cores that this process may use, such as "8 cores of AMD EPYC".
std::string describe_processor();

}  // namespace stallwatch
