// A loaded model, with its sessions and what its warm-up measured. Every function throws ModelError.
#pragma once

#include <deque>

#include "analysis/facts/description.hpp"
#include "inference/session.hpp"
#include "inference/synthetic_inputs.hpp"

namespace stallwatch::inference {

struct ModelOptions {
  std::vector<std::string> providers;  // These are full provider names. An empty list means auto.
  std::map<std::string, ProviderOptions> provider_options;
  int threads = 0;
  int sessions = 1;
  bool spins = true;
  bool warms_up = true;
  std::map<std::string, std::int64_t> sizes;
  std::int64_t batch = 1;  // This is the batch size of the synthetic inputs.
  std::string task;
  std::optional<std::int64_t> sample_rate;
};

// Returns the number of cores that this process may run on, or its CPU quota if that is less.
int usable_cores();

class Model {
 public:
  // `options` must name the providers. The warm-up uses synthetic inputs if `warm_up_inputs` is empty.
  Model(const ModelFile& file, const ModelOptions& options, std::span<const stallwatch_tensor> warm_up_inputs = {});

  // If `wanted` is empty, returns every output that is a tensor. The outputs' names live as long as `signature`.
  Outputs run(std::span<const stallwatch_tensor> inputs, std::span<const char* const> wanted = {});
  // Returns synthetic inputs like those of the warm-up, at that batch size.
  [[nodiscard]] std::vector<Tensor> synthetic_inputs(std::int64_t batch) const;
  [[nodiscard]] std::vector<int> pool_threads() const;

  std::shared_ptr<const Signature> signature;
  ModelDescription description;

 private:
  void open_sessions(const ModelFile& file, const ModelOptions& options, const std::filesystem::path& profile);
  void describe(const ModelFile& file, const ModelOptions& options);
  std::vector<Tensor> run_first(const ModelOptions& options, std::span<const stallwatch_tensor> given,
                                std::size_t& attempts);
  void warm_up(const ModelOptions& options, std::span<const stallwatch_tensor> given, bool is_profiled);
  [[nodiscard]] Nanos time_run(const Session& session, std::span<const Tensor> inputs) const;

  std::deque<Session> sessions_;
  std::vector<const char*> tensor_outputs_;
  InputGuess guess_;
};

std::vector<stallwatch_tensor> views_of(std::span<const Tensor> tensors);

}  // namespace stallwatch::inference
