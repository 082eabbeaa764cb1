#include "inference/model.hpp"

#include <unistd.h>

#include <algorithm>
#include <format>
#include <ranges>
#include <thread>

#include "analysis/facts/placement.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "inference/adapt_inputs.hpp"
#include "inference/profile.hpp"
#include "system/cgroup.hpp"
#include "system/machine.hpp"

namespace stallwatch::inference {
namespace {

namespace fs = std::filesystem;

constexpr int kMostSessions = 256;
constexpr int kMostThreads = 1024;

// A temporary folder. Its path is empty if it could not be created.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code unusable;
    std::string name = fs::temp_directory_path(unusable) / "stallwatch-XXXXXX";
    if (!unusable && mkdtemp(name.data()) != nullptr) path = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

// By default the runtime starts a thread for each of the host's cores, whatever the container allows.
int choose_threads(const ModelOptions& options) {
  if (options.threads > 0) return options.threads;
  const int cores = usable_cores();
  const bool has_the_host = options.sessions == 1 && cores >= sysconf(_SC_NPROCESSORS_ONLN);
  return has_the_host ? 0 : std::max(cores / options.sessions, 1);
}

std::vector<DeclaredTensor> declare(const std::vector<TensorSpec>& specs) {
  std::vector<DeclaredTensor> all;
  for (const TensorSpec& spec : specs) {
    DeclaredTensor& tensor = all.emplace_back(spec.name, spec.type_name, describe(spec));
    for (const Dimension& each : spec.shape) tensor.shape.emplace_back(each.size, each.name);
  }
  return all;
}

std::string describe_all(std::span<const Tensor> inputs) {
  std::vector<std::string> parts;
  for (const Tensor& input : inputs) parts.push_back(std::format("{} {}", input.name, describe(input.view())));
  return join(parts, "; ");
}

}  // namespace

int usable_cores() {
  const auto allowed = allowed_cores(getpid());
  const int cores = allowed ? CPU_COUNT(&*allowed) : static_cast<int>(std::thread::hardware_concurrency());
  const double quota = read_cgroup_limits(getpid()).quota_cores.value_or(cores);
  return std::max(std::min(cores, static_cast<int>(quota)), 1);
}

std::vector<stallwatch_tensor> views_of(std::span<const Tensor> tensors) {
  return tensors | std::views::transform(&Tensor::view) | std::ranges::to<std::vector>();
}

Model::Model(const ModelFile& file, const ModelOptions& options, std::span<const stallwatch_tensor> warm_up_inputs) {
  if (options.sessions < 1 || options.sessions > kMostSessions)
    throw wrong_input("sessions", std::format("1 to {}", kMostSessions), std::to_string(options.sessions), "option");
  if (options.threads < 0 || options.threads > kMostThreads)
    throw wrong_input("threads", std::format("1 to {}", kMostThreads), std::to_string(options.threads), "option");
  const TemporaryFolder scratch;
  const bool is_profiled = options.warms_up && !scratch.path.empty();
  const Nanos began = monotonic_now();
  open_sessions(file, options, is_profiled ? scratch.path / "profile" : "");
  description.facts.load_ns = monotonic_now() - began;
  describe(file, options);
  if (options.warms_up) warm_up(options, warm_up_inputs, is_profiled);
  description.placement = place(description.facts, description.nodes);
}

void Model::open_sessions(const ModelFile& file, const ModelOptions& options, const fs::path& profile) {
  SessionSettings settings{.providers = options.providers,
                           .provider_options = options.provider_options,
                           .threads = choose_threads(options),
                           .spins = options.spins,
                           .profile = profile};
  std::optional<ModelError> refusal;
  try {
    sessions_.emplace_back(file, settings);
  } catch (const ModelError& error) {
    if (error.code == STALLWATCH_PROVIDER_UNAVAILABLE || settings.providers.front() == kCpuProvider) throw;
    // If the model loads on the CPU, the accelerator is at fault.
    const std::string name = short_provider_name(settings.providers.front());
    settings.providers = {kCpuProvider};
    sessions_.emplace_back(file, settings);
    refusal.emplace(STALLWATCH_PROVIDER_UNAVAILABLE, std::format("on {}, {}", name, error.what()));
  }
  if (refusal && !std::ranges::contains(options.providers, kCpuProvider)) throw ModelError(*refusal);
  description.passed_over = refusal ? std::vector<std::string>{refusal->what()} : sessions_.front().passed_over;
  settings.profile.clear();
  settings.providers = sessions_.front().providers;
  while (std::ssize(sessions_) < options.sessions) sessions_.emplace_back(file, settings);
}

void Model::describe(const ModelFile& file, const ModelOptions& options) {
  signature = std::make_shared<Signature>(sessions_.front().signature());
  for (const TensorSpec& output : signature->outputs) {
    if (output.type != STALLWATCH_NO_TENSOR) tensor_outputs_.push_back(output.name.c_str());
  }
  description.path = file.path;
  description.bytes = file.bytes;
  description.runtime_version = runtime().version;
  description.inputs = declare(signature->inputs);
  description.outputs = declare(signature->outputs);
  description.metadata.assign(signature->metadata.begin(), signature->metadata.end());
  description.facts.name = file.path.filename();
  description.facts.requested = options.providers;
  description.facts.in_use = sessions_.front().providers;
  description.facts.pool_threads = std::ssize(sessions_.front().pool_threads);
  auto rate = options.sample_rate;
  for (const char* key : {"sample_rate", "sampling_rate"}) {
    if (!rate && signature->metadata.contains(key)) rate = parse_integer(signature->metadata.at(key));
  }
  if (!rate) rate = find_sample_rate(file.path);
  if (rate > 0 && rate < 10'000'000) description.sample_rate = rate;
  description.pools_first_token = pools_first_token(file.path);
}

Nanos Model::time_run(const Session& session, std::span<const Tensor> inputs) const {
  const Nanos began = monotonic_now();
  std::ignore = session.run(inputs, tensor_outputs_);
  return monotonic_now() - began;
}

std::vector<Tensor> Model::run_first(const ModelOptions& options, std::span<const stallwatch_tensor> given,
                                     std::size_t& attempts) {
  const InputGuess first{
      .sizes = options.sizes, .batch = options.batch, .sample_rate = description.sample_rate.value_or(16'000)};
  std::string failure;
  for (const InputGuess& guess : given.empty() ? list_guesses(signature->inputs, first) : std::vector{first}) {
    std::vector<Tensor> inputs;
    try {
      inputs = given.empty() ? generate_inputs(signature->inputs, guess)
                             : adapt_inputs(signature->inputs, given, description.sample_rate);
      ++attempts;
      description.facts.first_run_ns = time_run(sessions_.front(), inputs);
      guess_ = guess;
      return inputs;
    } catch (const ModelError& error) {
      if (error.code != STALLWATCH_INFERENCE_FAILED && failure.empty()) throw;
      if (failure.empty()) failure = std::format("({}): {}", describe_all(inputs), error.what());
    }
  }
  throw ModelError(STALLWATCH_INFERENCE_FAILED,
                   std::format("the warm-up of {} failed on {} inputs {}{}", description.facts.name,
                               given.empty() ? "synthetic" : "the given", failure,
                               given.empty() ? ". Pass your own inputs or sizes" : ""));
}

void Model::warm_up(const ModelOptions& options, std::span<const stallwatch_tensor> given, bool is_profiled) {
  constexpr Nanos kEnough = 200 * kMillisecond;
  std::size_t attempts = 0;
  const std::vector<Tensor> inputs = run_first(options, given, attempts);
  for (const Tensor& input : inputs) description.warm_up_inputs.push_back(describe_all({&input, 1}));
  const auto time_some = [&](std::size_t most) {
    std::vector<Nanos> times;
    for (Nanos spent = 0; times.size() < most && spent < kEnough; spent += times.back())
      times.push_back(time_run(sessions_.front(), inputs));
    return times;
  };
  if (is_profiled) {
    time_some(3);
    // The first run is excluded, because it includes allocations and kernel searches.
    const fs::path path = sessions_.front().end_profile();
    if (Profile profile = fs::exists(path) ? read_profile(path, attempts) : Profile{}; profile.fault.empty()) {
      description.facts.profiled_runs = std::ssize(profile.runs);
      description.nodes = std::move(profile.nodes);
    }
  }
  auto times = time_some(9);
  std::ranges::sort(times);
  description.steady_ns = times[times.size() / 2];
  for (const Session& session : sessions_ | std::views::drop(1)) std::ignore = time_run(session, inputs);
}

Outputs Model::run(std::span<const stallwatch_tensor> inputs, std::span<const char* const> wanted) {
  const std::vector<Tensor> fitted = adapt_inputs(signature->inputs, inputs, description.sample_rate);
  std::vector<const char*> names;
  for (const char* name : wanted) {
    const auto spec = std::ranges::find(signature->outputs, name, &TensorSpec::name);
    if (spec == signature->outputs.end())
      throw wrong_input(name, "one of " + list_names(signature->outputs), "a name that the model lacks", "output");
    if (spec->type == STALLWATCH_NO_TENSOR) throw wrong_input(name, "a tensor", "a " + spec->type_name, "output");
    if (!std::ranges::contains(names, spec->name.c_str())) names.push_back(spec->name.c_str());
  }
  const std::span outputs(wanted.empty() ? tensor_outputs_ : names);
  if (sessions_.size() == 1) return sessions_.front().run(fitted, outputs);

  Session* freest = nullptr;
  for (int claimed = 0; freest == nullptr || !freest->runs_in_flight.compare_exchange_weak(claimed, claimed + 1);) {
    freest = &*std::ranges::min_element(sessions_, {}, [](const Session& each) { return each.runs_in_flight.load(); });
    claimed = freest->runs_in_flight.load();
  }
  const std::unique_ptr<Session, decltype([](Session* session) { --session->runs_in_flight; })> claim(freest);
  return freest->run(fitted, outputs);
}

std::vector<Tensor> Model::synthetic_inputs(std::int64_t batch) const {
  InputGuess guess = guess_;
  guess.batch = batch;
  return generate_inputs(signature->inputs, guess);
}

std::vector<int> Model::pool_threads() const {
  return sessions_ | std::views::transform(&Session::pool_threads) | std::views::join | std::ranges::to<std::vector>();
}

}  // namespace stallwatch::inference
