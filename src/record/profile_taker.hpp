// The recorder's side of a profile: it asks the job for one, and stores what the job has written.
#pragma once

#include "events/arena.hpp"
#include "record/background_task.hpp"
#include "record/journal.hpp"

namespace stallwatch {

// A note of the kind `unseen` that starts so says why a profile was not taken.
inline constexpr const char* kLostProfile = "the profile: ";

struct ProfilePlan {
  bool when_warm = false;
  std::optional<Nanos> at;  // A trial ends at this time, and gets a profile if its job has torch's steps.
  // It converts and stores the raw profile, or throws. If it is empty, the run takes no profiles.
  std::function<void(const std::filesystem::path& summary, ProfileFacts, Secrets)> store;
};

class ProfileTaker {
 public:
  // It must be made before the job starts. `exchange` must outlive it.
  ProfileTaker(ProfilePlan plan, arena::ProfileExchange& exchange, Journal& journal);

  void tick(Nanos now);
  // Stores a profile that the job wrote just before it ended.
  void finish(Nanos now);

 private:
  void ask(Nanos now);
  void answer(Nanos now, const std::string& failure);

  ProfilePlan plan_;
  arena::ProfileExchange& exchange_;
  Journal& journal_;
  BackgroundTask<std::string> storing_;
  std::optional<Nanos> give_up_at_;
  std::optional<Nanos> answered_at_;
  Nanos looked_at_ = 0;
  Nanos step_when_asked_ = 0;
};

}  // namespace stallwatch
