#include "sdk/models/loaded.hpp"

#include <format>
#include <mutex>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "base/text.hpp"
#include "events/model.hpp"
#include "inference/auto_provider.hpp"
#include "probe/attachment.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::sdk {
namespace {

std::string_view text_or_none(const char* text) { return text != nullptr ? text : ""; }

stallwatch_name intern(std::string_view text) { return text.empty() ? 0 : stallwatch_intern(text.data(), text.size()); }

inference::ModelOptions read_options(const stallwatch_model_options& given) {
  inference::ModelOptions options{.threads = given.threads,
                                  .sessions = given.sessions != 0 ? given.sessions : 1,
                                  .spins = given.never_spins == 0,
                                  .warms_up = given.skips_warm_up == 0,
                                  .task = std::string(text_or_none(given.task))};
  if (given.sample_rate > 0) options.sample_rate = given.sample_rate;
  options.providers = inference::providers_named(text_or_none(given.providers));
  for (const stallwatch_provider_option& option : std::span(given.provider_options, given.provider_option_count)) {
    const std::string key(text_or_none(option.key));
    const std::string_view provider = text_or_none(option.provider);
    if (provider.empty() && options.providers.empty())
      throw inference::wrong_input(key, "a named provider", "auto", "option");
    options.provider_options[provider.empty() ? options.providers.front() : inference::provider_named(provider)][key] =
        text_or_none(option.value);
  }
  for (const stallwatch_dimension& each : std::span(given.warm_up_sizes, given.warm_up_size_count))
    options.sizes[std::string(text_or_none(each.name))] = each.size;
  return options;
}

std::string make_key(const inference::ModelFile& file, const inference::ModelOptions& options,
                     std::span<const stallwatch_tensor> warm_up_inputs) {
  std::string key =
      std::format("{}\n{}\n{} {} {} {} {}", inference::identify(file), join(options.providers, ","), options.threads,
                  options.sessions, options.spins, options.warms_up, options.sample_rate.value_or(0));
  for (const auto& [provider, pairs] : options.provider_options) {
    for (const auto& [name, value] : pairs) key += std::format("\n{} {}={}", provider, name, value);
  }
  for (const auto& [name, size] : options.sizes) key += std::format("\n{}={}", name, size);
  for (const stallwatch_tensor& input : warm_up_inputs) key += inference::describe(input);
  return key;
}

struct Slot {
  std::mutex loading;  // Only a second load of the same model waits for this.
  std::weak_ptr<Loaded> loaded;
};

struct Registry {
  pid_t pid = getpid();
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Slot>> slots;
};

// A forked child starts with an empty registry, because its parent's may be locked and those models have lost their
// threads.
Registry& registry() {
  static constinit std::atomic<Registry*> current = nullptr;
  Registry* seen = current.load();
  if (seen != nullptr && seen->pid == getpid()) return *seen;
  auto fresh = std::make_unique<Registry>();
  return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

}  // namespace

Loaded::Loaded(std::shared_ptr<inference::Model> model)
    : described(std::make_shared<Described>(*model)), model_(std::move(model)) {}

Loaded::~Loaded() {
  // A forked child leaks the model, because a session would wait for threads that the child does not have.
  if (getpid() != loaded_by_) std::ignore = std::make_unique<decltype(model_)>(std::move(model_)).release();
}

stallwatch_name Loaded::announce() {
  const std::uint64_t listener = arena::pack(static_cast<std::uint32_t>(probe::attachment.pid),
                                             std::atomic_ref(probe::attachment.late_recordings).load());
  if (announced_to_.load() == listener) return name_;
  const ModelDescription& model = described->description;
  const stallwatch_name name = name_ =
      intern(model_key(model.path, short_provider_name(model.facts.requested.front())));
  if (announced_to_.exchange(listener) == listener) return name;

  send_note(NoteKind::version, "onnxruntime " + model.runtime_version);
  for (const std::string& why : model.passed_over) send_note(NoteKind::warning, why);
  send_record(ModelRecord{.load_ns = model.facts.load_ns.value_or(-1),
                          .first_run_ns = model.facts.first_run_ns.value_or(-1),
                          .model = name,
                          .requested = intern(join(model.facts.requested, ",")),
                          .in_use = intern(join(model.facts.in_use, ",")),
                          .profiled_runs = static_cast<std::int32_t>(model.facts.profiled_runs),
                          .pool_threads = static_cast<std::int32_t>(model.facts.pool_threads.value_or(-1))});
  for (const NodeFacts& nodes : model.nodes) {
    send_record(NodesRecord{.time_ns = nodes.time_ns,
                            .bytes = nodes.bytes,
                            .model = name,
                            .provider = intern(nodes.provider),
                            .op = intern(nodes.op),
                            .name = intern(nodes.name),
                            .count = static_cast<std::int32_t>(nodes.count),
                            .is_trivial = static_cast<std::uint8_t>(nodes.is_trivial)});
  }
  if (getpid() != loaded_by_) return name;
  for (const int thread : model_->pool_threads())
    stallwatch_hook_emit(Kind::pool_thread, name, static_cast<std::uint32_t>(thread));
  return name;
}

inference::Outputs Loaded::run(std::span<const stallwatch_tensor> inputs, std::span<const char* const> wanted) {
  if (stallwatch_recording() == 0) return model_->run(inputs, wanted);
  const stallwatch_name name = announce();
  stallwatch_call_begin(name);
  const std::unique_ptr<const stallwatch_name, decltype([](auto* call) { stallwatch_call_end(*call); })> ending(&name);
  return model_->run(inputs, wanted);
}

std::shared_ptr<Loaded> load(const char* path, const stallwatch_model_options& given) {
  inference::check_model_path(path);  // Report a wrong path before a missing runtime.
  const inference::ModelOptions options = read_options(given);
  const auto file = inference::open_model_file(
      path, given.most_unpacked_bytes > 0 ? given.most_unpacked_bytes : inference::kMostUnpackedBytes);
  const std::span warm_up_inputs(given.warm_up_inputs, given.warm_up_input_count);
  const std::string key = make_key(file, options, warm_up_inputs);
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  std::erase_if(all.slots,
                [](const auto& each) { return each.second.use_count() == 1 && each.second->loaded.expired(); });
  const auto slot = all.slots.try_emplace(key, std::make_shared<Slot>()).first->second;
  lock.unlock();

  const std::scoped_lock one_at_a_time(slot->loading);
  if (auto loaded = slot->loaded.lock()) return loaded;
  auto loaded = std::make_shared<Loaded>(inference::load_model(file, options, warm_up_inputs));
  if (stallwatch_recording() != 0) loaded->announce();
  lock.lock();
  slot->loaded = loaded;
  lock.unlock();
  return loaded;
}

std::vector<std::shared_ptr<Loaded>> list_loaded() {
  std::vector<std::shared_ptr<Loaded>> found;
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  for (const auto& slot : all.slots | std::views::values) {
    if (auto loaded = slot->loaded.lock()) found.push_back(std::move(loaded));
  }
  return found;
}

}  // namespace stallwatch::sdk
