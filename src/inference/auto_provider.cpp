#include "inference/auto_provider.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "inference/provider_cache.hpp"

namespace stallwatch::inference {
namespace {

// This fraction of the largest value allows for half precision, which accelerators may use by default.
constexpr double kTolerance = 0.02;
constexpr double kAlike = 0.95;

std::vector<std::string> list_offered() {
  std::vector<std::string> offered = runtime().providers;
  std::erase(offered, kRemoteProvider);
  return offered;
}

std::string compare(const stallwatch_tensor& expected, const stallwatch_tensor& got) {
  if (expected.type != got.type || !std::ranges::equal(shape_of(expected), shape_of(got)))
    return std::format("is {}, not {}", describe(got), describe(expected));
  if (expected.type == STALLWATCH_STRING) {
    const auto texts = [](const stallwatch_tensor& tensor) {
      return std::span(static_cast<const stallwatch_text*>(tensor.data), count_elements(shape_of(tensor))) |
             std::views::transform([](stallwatch_text text) { return std::string_view(text.data, text.size); });
    };
    return std::ranges::equal(texts(expected), texts(got)) ? "" : "has different strings";
  }
  const auto wanted = read_numbers(expected);
  double largest = 0;
  double worst = 0;
  std::size_t unequal = 0;
  for (const auto [a, b] : std::views::zip(wanted, read_numbers(got))) {
    if (std::isfinite(a)) largest = std::max(largest, std::abs(a));
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    worst = std::max(worst, std::isfinite(a - b) ? std::abs(a - b) : INFINITY);
    ++unequal;
  }
  // Indices and rounded values may flip where two floats are close, so 2% may differ.
  if (!is_floating(expected.type))
    return unequal * 50 <= wanted.size() ? "" : std::format("differs in {} of {} values", unequal, wanted.size());
  return worst <= (kTolerance * largest) + 1e-6
             ? ""
             : std::format("differs by {:.3g}, in values up to {:.3g}", worst, largest);
}

Nanos median_run(Model& model, std::span<const stallwatch_tensor> inputs) {
  std::vector<Nanos> times;
  for (Nanos spent = 0; times.size() < 3 || (spent < 150 * kMillisecond && times.size() < 1000);
       spent += times.back()) {
    const Nanos began = monotonic_now();
    model.run(inputs);
    times.push_back(monotonic_now() - began);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::string choose(const std::vector<Candidate>& candidates) {
  const Candidate* best = nullptr;
  for (const Candidate& each : candidates) {
    if (!each.refusal.empty()) continue;
    if (best == nullptr || static_cast<double>(*each.run_ns) < kAlike * static_cast<double>(*best->run_ns))
      best = &each;
  }
  return best != nullptr ? best->provider : kCpuProvider;
}

}  // namespace

std::vector<std::string> order_candidates(std::vector<std::string> offered, const Hints& hints) {
  constexpr std::int64_t kSmall = 1 << 20;
  // TensorRT and OpenVINO compile for each shape that they see.
  const bool suits_a_compiler = hints.has_static_shapes || lowercase(hints.task) == "vision";
  std::ranges::stable_sort(offered, {}, [&](const std::string& provider) {
    const std::string name = short_provider_name(provider);
    if (name == "CPU") return hints.bytes < kSmall ? 0 : 4;
    if (name == "Tensorrt") return suits_a_compiler ? 1 : 3;
    if (name == "CUDA" || name == "ROCM") return 2;
    return suits_a_compiler ? 3 : 5;
  });
  return offered;
}

std::string find_disagreement(std::span<const stallwatch_tensor> reference, std::span<const stallwatch_tensor> again,
                              std::span<const stallwatch_tensor> outputs) {
  for (const auto& [expected, repeated, got] : std::views::zip(reference, again, outputs)) {
    const std::string difference = compare(expected, got);
    const bool is_noisy =
        !compare(expected, repeated).empty() && expected.type == got.type && expected.rank == got.rank;
    if (!difference.empty() && !is_noisy)
      return std::format("its output '{}' does not match the CPU's: it {}", expected.name, difference);
  }
  return "";
}

std::vector<Candidate> measure_candidates(const ModelFile& file, const ModelOptions& options,
                                          std::span<const stallwatch_tensor> inputs) {
  ModelOptions trial = options;
  trial.providers = {kCpuProvider};
  trial.sessions = 1;
  trial.warms_up = true;
  std::optional<Model> cpu(std::in_place, file, trial, inputs);
  const auto signature = cpu->signature;
  const auto synthetic = inputs.empty() ? cpu->synthetic_inputs(options.batch) : std::vector<Tensor>{};
  const auto views = views_of(synthetic);
  if (inputs.empty()) inputs = views;
  const Outputs reference = cpu->run(inputs);
  const Outputs again = cpu->run(inputs);
  const Nanos cpu_ns = median_run(*cpu, inputs);
  cpu.reset();

  const bool is_static = std::ranges::none_of(
      signature->inputs | std::views::transform(&TensorSpec::shape) | std::views::join, &Dimension::is_free);
  std::vector<Candidate> candidates;
  for (const std::string& provider :
       order_candidates(list_offered(), {.task = options.task, .has_static_shapes = is_static, .bytes = file.bytes})) {
    Candidate& candidate = candidates.emplace_back(provider);
    if (provider == kCpuProvider) {
      candidate.run_ns = cpu_ns;
      continue;
    }
    try {
      trial.providers = with_fallback(provider);
      Model model(file, trial, inputs);
      if (model.description.facts.in_use.front() != provider) {
        candidate.refusal = model.description.passed_over.front();
        continue;
      }
      candidate.run_ns = median_run(model, inputs);
      candidate.refusal = find_disagreement(reference.tensors(), again.tensors(), model.run(inputs).tensors());
      const auto& nodes = model.description.nodes;
      if (!nodes.empty() && !std::ranges::contains(nodes, provider, &NodeFacts::provider))
        candidate.refusal = "it runs none of the model's nodes";
    } catch (const ModelError& error) {
      candidate.refusal = error.what();
    }
  }
  return candidates;
}

std::shared_ptr<Model> load_model(const ModelFile& file, ModelOptions options,
                                  std::span<const stallwatch_tensor> warm_up_inputs) {
  if (options.providers.empty() && list_offered().size() == 1) options.providers = {kCpuProvider};
  if (!options.providers.empty()) return std::make_shared<Model>(file, options, warm_up_inputs);

  const ProviderCache cache(file, options, warm_up_inputs);
  const auto has_come_since = [&](const Candidate& candidate) {
    return candidate.refusal.contains(kUnavailable) &&
           is_available(candidate.provider, options.provider_options[candidate.provider]);
  };
  const auto load = [&](const std::vector<Candidate>& candidates, bool is_remembered) {
    options.providers = with_fallback(choose(candidates));
    auto model = std::make_shared<Model>(file, options, warm_up_inputs);
    model->description.candidates = candidates;
    model->description.is_choice_remembered = is_remembered;
    return model;
  };
  // Measure again if a provider's missing library has since been installed, or the model would silently stay on the
  // CPU.
  if (const auto remembered = cache.load(); !remembered.empty() && std::ranges::none_of(remembered, has_come_since)) {
    try {
      return load(remembered, true);
    } catch (const ModelError& error) {
      if (error.code != STALLWATCH_PROVIDER_UNAVAILABLE) throw;
    }
  }
  std::vector<Candidate> candidates;
  try {
    candidates = measure_candidates(file, options, warm_up_inputs);
  } catch (const ModelError& error) {
    // A caller who disabled the warm-up may have a model that synthetic inputs do not suit.
    if (options.warms_up) throw;
    return load({{.provider = kCpuProvider, .refusal = error.what()}}, false);
  }
  cache.store(candidates);
  return load(candidates, false);
}

}  // namespace stallwatch::inference
