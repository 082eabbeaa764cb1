// One run's pod, from the request to the proof that it is gone.
#pragma once

#include "targets/books.hpp"
#include "targets/runpod/api.hpp"
#include "targets/runpod/terms.hpp"

namespace stallwatch::targets {

// Each step may throw Error, and may then be taken again.
class Rental {
 public:
  // `order` is null for a steward that has taken over.
  Rental(Books& books, const Order* order)
      : books_(books), order_(order), api_(books.intent.api, books.intent.timeout_s) {}

  // Takes the next step towards a pod, or towards knowing that there is none.
  void acquire(bool is_wanted);
  // Reads the pod's state back, and goes on with ending it if that has begun.
  void look();
  // It is deleted, or only stopped if that saves results.
  void begin_to_end(const std::string& why);
  // Starts a stopped pod, for its results.
  void wake();

  [[nodiscard]] bool is_ending() const { return machine().state == "deleting" || machine().state == "stopping"; }
  [[nodiscard]] const std::string& limit() const { return limit_; }

 private:
  [[nodiscard]] Machine& machine() const { return books_.machine; }
  [[nodiscard]] bool holds_results() const;
  [[nodiscard]] std::string name_prefix() const;
  [[nodiscard]] nlohmann::json describe_pod(const Offer& offer) const;
  void request_pod();
  void adopt(const Pod& pod);
  void agree(const Terms& terms);
  void remove_doubles() const;
  void check_host(const Pod& pod);
  void reject_host(const std::string& why);
  void try_another_host();
  void stop_failed_pod();
  void note_losses();
  void note_end(const std::string& state);

  Books& books_;
  const Order* order_;
  RunPod api_;
  std::size_t offer_ = 0;
  int failures_ = 0;   // of this offer
  int bad_hosts_ = 0;  // likewise
  int refused_stops_ = 0;
  bool is_replacing_ = false;
  double spent_usd_ = 0;  // on pods whose hosts were of no use
  std::optional<std::int64_t> unreachable_since_;
  std::vector<std::string> refusals_;
  std::string limit_;
};

}  // namespace stallwatch::targets
