#include "analysis/settings.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr const char* kSwitch = "on off";

// clang-format off
constexpr auto kSettings = std::to_array<SettingTraits>({
    {"num_workers", "workers", "0 256", Effect::random_stream,
     {"DataLoader(..., num_workers={0})", "TrainingArguments(dataloader_num_workers={0})", nullptr, "model.train(workers={0})",
      "keras.utils.PyDataset(workers={0})"}},
    {"persistent_workers", "persistent_workers", kSwitch, Effect::random_stream,
     {"DataLoader(..., persistent_workers={1})", "TrainingArguments(dataloader_persistent_workers={1})"}},
    {"prefetch_factor", "prefetch_factor", "1 256", Effect::none,
     {"DataLoader(..., prefetch_factor={0})", "TrainingArguments(dataloader_prefetch_factor={0})"}},
    {"pin_memory", "pin_memory", kSwitch, Effect::none,
     {"DataLoader(..., pin_memory={1})", "TrainingArguments(dataloader_pin_memory={1})"}},
    {"threads", "threads", "1 1024", Effect::rounding,
     // Ultralytics sets the count itself as training begins, so a call in the script would not last.
     {"torch.set_num_threads({0})", nullptr, nullptr, "stallwatch run --set threads={0} -- COMMAND", nullptr, "options.intra_op_num_threads = {0}", "OMP_NUM_THREADS={0}"}},
    {"worker_threads", nullptr, "1 1024", Effect::none, {"OMP_NUM_THREADS={0} MKL_NUM_THREADS={0} OPENBLAS_NUM_THREADS={0}"}},
    {"spinning", nullptr, kSwitch, Effect::none, {R"(options.add_session_config_entry("session.intra_op.allow_spinning", "0"))"}},
    {"gc", nullptr, kSwitch, Effect::none, {"gc.freeze()"}},
    {"empty_cache", nullptr, kSwitch, Effect::none, {"# Remove torch.cuda.empty_cache() from the loop.", "TrainingArguments(torch_empty_cache_steps=None)"}},
    {"cudnn_benchmark", "cudnn_benchmark", kSwitch, Effect::rounding, {"torch.backends.cudnn.benchmark = {1}", nullptr, "Trainer(benchmark={1})"}},
    {"channels_last", nullptr, kSwitch, Effect::rounding, {"model(images.to(memory_format=torch.channels_last))"}},
    {"cuda_graphs", nullptr, kSwitch, Effect::rounding,
     {R"(model = torch.compile(model, mode="reduce-overhead"))", R"(TrainingArguments(torch_compile_mode="reduce-overhead"))"}},
    {"trim_padding", nullptr, kSwitch, Effect::rounding,
     {R"(tokenizer(batch, padding="longest")  # or pad_sequence(rows) in collate_fn)", "Trainer(data_collator=DataCollatorWithPadding(tokenizer))  # on unpadded rows"}},
    {"optimizer", nullptr, "fused", Effect::rounding,
     {"fused=True in the optimizer's arguments", R"(TrainingArguments(optim="adamw_torch_fused"))"}},
    {"attention", "attention", "sdpa eager", Effect::rounding, {R"(from_pretrained(..., attn_implementation="{0}"))"}},
    {"gradient_checkpointing", "gradient_checkpointing", kSwitch, Effect::none,
     {"model.gradient_checkpointing_disable()", "TrainingArguments(gradient_checkpointing={1})"}},
    {"compile", "compile", kSwitch, Effect::rounding,
     {"model = torch.compile(model)", "TrainingArguments(torch_compile={1})", nullptr, "model.train(compile={1})",
      "model.compile(jit_compile={1})"}},
    {"precision", "precision", "tf32 bf16", Effect::precision,
     {"with torch.autocast(device, torch.bfloat16):", "TrainingArguments(bf16=True)", R"(Trainer(precision="bf16-mixed"))", "model.train(amp=True)",
      R"(keras.mixed_precision.set_global_policy("mixed_bfloat16"))"}},
    {"use_cache", nullptr, kSwitch, Effect::rounding, {"model.generate(..., use_cache={1})"}},
    {"num_proc", nullptr, "1 256", Effect::random_stream, {"dataset.map(..., num_proc={0})", "SFTConfig(dataset_num_proc={0})"}},
    {"n_jobs", nullptr, "1 256", Effect::random_stream, {"Parallel(n_jobs={0})"}},
    {"batch_size", nullptr, nullptr, Effect::rounding, {R"(model.generate(**tokenizer(prompts[i:i + {0}], padding=True, return_tensors="pt")))"}},
    {"sort_prompts", nullptr, nullptr, Effect::rounding, {"prompts.sort(key=len)"}, "batches of prompts of similar length"},
    {"fixed_shapes", nullptr, nullptr, Effect::none, {"x = np.pad(x, ...)"}, "padding the arguments to fixed shapes"},
    {"jit_once", nullptr, nullptr, Effect::none, {"step = jax.jit(step)"}, "jitting the function once, outside the loop"},
    {"eval_interval", nullptr, nullptr, Effect::outputs,
     {"if step % {0} == 0: evaluate()", R"(TrainingArguments(eval_strategy="steps", eval_steps={0}))",
      "Trainer(check_val_every_n_epoch=None, val_check_interval={0})"}},
    {"save_interval", nullptr, nullptr, Effect::outputs,
     {"if step % {0} == 0: save()", R"(TrainingArguments(save_strategy="steps", save_steps={0}))",
      "ModelCheckpoint(every_n_train_steps={0})"}},
    {"log_interval", nullptr, nullptr, Effect::outputs,
     {"if step % {0} == 0: log()", "TrainingArguments(logging_steps={0})", "Trainer(log_every_n_steps={0})"}},
    {"group_by_length", nullptr, nullptr, Effect::random_stream,
     {"DataLoader(..., batch_sampler=batches_of_similar_length)", R"(TrainingArguments(train_sampling_strategy="group_by_length"))"},
     "batches of similar length"},
    {"affinity", nullptr, kSwitch, Effect::none, {"os.sched_setaffinity(0, range(os.cpu_count()))"}, "all cores for every thread"},
    {"data_skip", nullptr, nullptr, Effect::random_stream,
     {"DataLoader(Subset(dataset, order[batches_done * batch_size:]), ...)", "TrainingArguments(ignore_data_skip=True)"},
     "resuming without loading the skipped batches"},
    {"growing_work", nullptr, nullptr, Effect::none, {}, "keeping every step as fast as the first ones"},
    {"sync", nullptr, nullptr, Effect::none, {"total += loss.detach()  # and read it only every few dozen steps"}},
    {"detect_anomaly", "detect_anomaly", kSwitch, Effect::none, {"torch.autograd.set_detect_anomaly(False)", nullptr, "Trainer(detect_anomaly=False)"}},
    {"overflow_check", nullptr, nullptr, Effect::none, {R"(TrainingArguments(debug=""))"}},
    {"settrace", nullptr, nullptr, Effect::none, {"sys.settrace(None); threading.settrace(None)"}},
    {"setprofile", nullptr, nullptr, Effect::none, {"sys.setprofile(None)"}},
    {"monitoring", nullptr, nullptr, Effect::none, {"sys.monitoring.set_events(tool, 0)"}},
    {"coverage", nullptr, nullptr, Effect::none, {"run python without coverage"}},
    {"debugger", nullptr, nullptr, Effect::none, {"run without the debugger"}},
    {"cprofile", nullptr, nullptr, Effect::none, {"run without cProfile"}},
    {"dev_mode", nullptr, nullptr, Effect::none, {"run without -X dev and PYTHONDEVMODE"}},
    {"tracemalloc", nullptr, nullptr, Effect::none, {"tracemalloc.stop()"}},
    {"torch_profiler", nullptr, nullptr, Effect::none, {"torch.profiler.profile(schedule=torch.profiler.schedule(wait=5, warmup=1, active=3, repeat=1))"}},
    {"lightning_profiler", nullptr, nullptr, Effect::none, {"Trainer(profiler=None)"}},
    {"memory_metrics", nullptr, nullptr, Effect::none, {"TrainingArguments(skip_memory_metrics=True)"}},
    {"onnx_profiler", nullptr, nullptr, Effect::none, {"options.enable_profiling = False"}},
    {"cuda_launch_blocking", nullptr, nullptr, Effect::none, {"unset CUDA_LAUNCH_BLOCKING"}},
    {"distributed_debug", nullptr, nullptr, Effect::none, {"unset TORCH_DISTRIBUTED_DEBUG"}},
    {"replicas", nullptr, nullptr, Effect::none, {}},
    {"capacity", nullptr, nullptr, Effect::none, {}},
    {"overlap", nullptr, nullptr, Effect::none, {}},
});
// clang-format on
static_assert(kSettings.size() == static_cast<std::size_t>(Setting::overlap) + 1);

std::string_view template_for(Setting setting, Framework framework) {
  const auto& code = traits_of(setting).code;
  const char* own = code[static_cast<std::size_t>(framework)];
  return own != nullptr ? own : code[0] != nullptr ? code[0] : "";
}

}  // namespace

const SettingTraits& traits_of(Setting setting) { return kSettings[static_cast<std::size_t>(setting)]; }

std::span<const SettingTraits> all_settings() { return kSettings; }

const char* name_of(Effect effect) {
  constexpr std::array kEffects{"none", "random_stream", "rounding", "precision", "outputs"};
  return kEffects[static_cast<std::size_t>(effect)];
}

std::vector<std::string> spell_settings(const std::map<Setting, std::string>& settings) {
  std::vector<std::string> words;
  words.reserve(settings.size());
  for (const auto& [setting, value] : settings) words.push_back(std::format("{}={}", traits_of(setting).name, value));
  return words;
}

std::optional<Setting> find_setting(std::string_view name) {
  const auto* row = std::ranges::find(kSettings, name, &SettingTraits::name);
  return row != kSettings.end() ? std::optional(static_cast<Setting>(row - kSettings.begin())) : std::nullopt;
}

Framework framework_of(const RunSummary& run) {
  const auto name = find_value(run.settings, "framework");
  if (name == "transformers") return Framework::transformers;
  if (name == "lightning") return Framework::lightning;
  if (name == "keras") return Framework::keras;
  return name == "ultralytics" ? Framework::ultralytics : Framework::torch;
}

bool runs_on_jax(const RunSummary& run) { return find_value(run.settings, "compiler") == "jax"; }

std::optional<std::string> current_value(const RunSummary& run, Setting setting) {
  if (setting == Setting::worker_threads)
    return find_value(run.settings, "thread_variable").transform([](const std::string& entry) {
      return entry.substr(entry.find('=') + 1);
    });
  const char* key = traits_of(setting).recorded_as;
  auto value = key != nullptr ? find_value(run.settings, key) : std::nullopt;
  if (value == "true" || value == "false") return value == "true" ? kOn : kOff;
  return value == "bfloat16" ? "bf16" : value;
}

std::optional<std::int64_t> current_count(const RunSummary& run, Setting setting) {
  return parse_integer(current_value(run, setting).value_or(""));
}

std::optional<Frame> line_of(const RunSummary& run, Setting setting) {
  const bool is_the_loaders = setting <= Setting::pin_memory;
  if (!is_the_loaders && setting != Setting::threads) return std::nullopt;
  return find_value(run.settings, is_the_loaders ? "loader_line" : "threads_line").and_then(parse_place);
}

std::optional<Frame> parse_place(const std::string& place) {
  const std::size_t colon = place.rfind(':');
  const auto line = parse_integer(place.substr(colon + 1));
  return line ? std::optional(Frame{.file = place.substr(0, colon), .line = *line}) : std::nullopt;
}

std::string code_for(Setting setting, Framework framework, const std::string& value) {
  if (setting == Setting::compile && value == "dynamic") return "torch.compile(model, dynamic=True)";
  if (setting == Setting::compile && value == kOff) return "# Remove torch.compile.";
  if (setting == Setting::precision && value == "tf32")
    return framework == Framework::transformers ? "TrainingArguments(tf32=True)"
                                                : R"(torch.set_float32_matmul_precision("high"))";
  if (setting == Setting::spinning && value == kOn) return "# Remove the entry session.intra_op.allow_spinning.";
  const std::string literal = value == kOn ? "True" : value == kOff ? "False" : value;
  return std::vformat(template_for(setting, framework), std::make_format_args(value, literal));
}

std::string option_name(Setting setting, Framework framework) {
  const std::string_view code = template_for(setting, framework);
  const std::size_t end = code.find("={");
  const std::size_t begin = code.find_last_of("( ", end);
  if (end == std::string_view::npos || begin == std::string_view::npos) return traits_of(setting).name;
  return std::string(code.substr(begin + 1, end - begin - 1));
}

}  // namespace stallwatch
