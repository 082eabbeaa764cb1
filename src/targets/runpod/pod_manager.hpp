// Manages one run's pod, from the create request until its deletion is confirmed.
#pragma once

#include "targets/remote_state.hpp"
#include "targets/runpod/api.hpp"
#include "targets/runpod/budget.hpp"

namespace stallwatch::targets {

// Every method may throw Error, and is then safe to call again.
class PodManager {
 public:
  // `order` is null for a supervisor that has taken over from an earlier one.
  PodManager(RemoteState& remote, const Submission* submission)
      : remote_(remote), submission_(submission), api_(remote.spec.api, remote.spec.timeout_s) {}

  // Takes the next step towards having a pod, or towards confirming that none was created.
  void acquire(bool is_wanted);
  // Polls the pod's state, and continues shutting it down if that has begun.
  void poll();
  // Begins deleting the pod, or only stopping it if it holds unfetched results.
  void begin_to_end(const std::string& why);
  // Restarts a stopped pod so that its results can be fetched.
  void restart_for_fetch();

  [[nodiscard]] bool is_ending() const { return machine().state == "deleting" || machine().state == "stopping"; }
  [[nodiscard]] const std::string& limit() const { return limit_; }

 private:
  [[nodiscard]] Machine& machine() const { return remote_.machine; }
  [[nodiscard]] bool holds_results() const;
  [[nodiscard]] std::string name_prefix() const;
  [[nodiscard]] nlohmann::json describe_pod(const Offer& offer) const;
  void request_pod();
  void adopt(const Pod& pod);
  void set_budget(const PodBudget& budget);
  void remove_duplicates() const;
  void check_host(const Pod& pod);
  void reject_host(const std::string& why);
  void try_another_host();
  void stop_failed_pod();
  void note_losses();
  void note_end(const std::string& state);

  RemoteState& remote_;
  const Submission* submission_;
  RunPod api_;
  std::size_t offer_ = 0;
  int failures_ = 0;   // This counts failed requests for the current offer.
  int bad_hosts_ = 0;  // This counts rejected hosts for the current offer.
  int refused_stops_ = 0;
  bool is_replacing_ = false;
  double spent_usd_ = 0;  // The money already spent on pods whose hosts were rejected.
  std::optional<std::int64_t> unreachable_since_;
  std::vector<std::string> refusals_;
  std::string limit_;
};

}  // namespace stallwatch::targets
