// The state of a data loader and of one pass over it. A source makes these and fills in what the loader says of itself.
// The step tracker keeps the rest.
#pragma once

#include <memory>

#include "steps/host.hpp"

namespace stallwatch::steps {

// What is known of a batch when it is fetched. A queue's item may be no batch at all.
enum class BatchUse : std::uint8_t { unknown, training, evaluation, queue };

// What earlier passes over a loader have shown.
struct Loader {
  BatchUse use = BatchUse::unknown;
  std::int64_t length = 0;
};

struct LoaderPass {
  std::shared_ptr<Loader> loader = std::make_shared<Loader>();
  Identity dataset = 0;
  std::int64_t workers = 0;
  std::shared_ptr<void> description;  // The tracker only keeps it alive for the host.

  BatchUse use = BatchUse::unknown;
  bool is_starting_workers = false;  // This lasts until the first batch has come.
  std::int64_t length = 0;           // It counts batches, and is 0 while that is not known.
  std::int64_t fetched = 0;
  std::int64_t used = 0;  // These batches have led to a backward pass.
  BatchSize unused;
  std::int64_t epochs_before = 0;

  [[nodiscard]] Phase fetch_phase() const { return is_starting_workers ? Phase::worker_start : Phase::input; }
};

}  // namespace stallwatch::steps
