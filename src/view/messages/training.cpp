// Messages about what slows a training loop in one process.
#include "view/messages/messages.hpp"
#include "view/prediction.hpp"
#include "view/workloads.hpp"

namespace stallwatch {
namespace {

std::string advise_on_own_code(const Finding& finding, const Report& report) {
  if (find_value(report.run.settings, "jit_wrapper") == "nnx" && finding.line && finding.line->line.inside)
    return "nnx.jit walks the model's objects in Python at every call. Split them once with nnx.split, and give the "
           "state to a step under jax.jit.";
  return find_value(report.run.settings, "update_outside_jit")
             ? "The parameters are updated outside jit, one operation at a time. Move the update into the jitted step."
             : "";
}

Explanation explain_model_bound(const Finding& finding, const ModelBound& bound, const Report& report) {
  const auto& [forward, backward, optimizer, rest] = bound.step_ms;
  const bool computes = finding.cause == Cause::stage_cpu;
  if (bound.is_jitted && computes) {
    const bool is_most = finding.share >= 0.5;
    return {std::format("{} {} of the time is in the jitted step.",
                        is_most ? "Compute-bound:" : "The loop's own code is the bottleneck: only",
                        format_percent(finding.share)),
            std::format("A step spends {} in that call or waiting for its results, and {} on the rest of the loop.",
                        format_milliseconds(forward), format_milliseconds(rest)),
            is_most ? "" : advise_on_own_code(finding, report)};
  }
  const std::string in_model = std::format("{} of {} is in the model", format_percent(finding.share),
                                           bound.is_on_gpu ? "the host's time" : "each step");
  return {.summary = !computes ? std::format("The training loop is mostly blocked (sleep or I/O), not computing; {}.",
                                             in_model)
                     : finding.share >= 0.5 ? std::format("Compute-bound: {}.", in_model)
                                            : std::format("The loop's own code is the bottleneck: only {}.", in_model),
          .evidence = std::format(
              "A step spends {} in forward, {} in backward, {} in the optimizer and {} on the rest of the loop.",
              format_milliseconds(forward), format_milliseconds(backward), format_milliseconds(optimizer),
              format_milliseconds(rest)),
          .remedy = computes ? "" : "See what it waits for at the line above."};
}

std::string advise_on_input(const Finding& finding, const InputWait& wait, const Report& report) {
  using Workers = InputWait::Workers;
  if (const Fix* fix = fix_for(finding, Setting::num_workers)) {
    if (fix->needs_sharding) {
      return std::format(
          "Set {} once each worker takes its own part of the IterableDataset (get_worker_info). Otherwise each one "
          "yields all of it.",
          assignment(*fix));
    }
    if (fix->prediction.framework == Framework::keras)
      return std::format(
          "Pass {} to your PyDataset's base class. If the loading computes in Python, add use_multiprocessing=True.",
          assignment(*fix));
    return wait.workers == Workers::wait_outside
               ? std::format("Set {} to overlap the waits. If they are for storage, copy the data to a local disk.",
                             assignment(*fix))
               : std::format("Set {}, or make the loading cheaper.", assignment(*fix));
  }
  if (const auto cache = find_value(report.run.settings, "sample_cache")) {
    return std::format(
        "{} caches the samples, and each worker would have to fill a cache of its own. To speed up the first epoch, "
        "prepare the samples once ahead of training.",
        *cache);
  }
  if (wait.is_between_calls)
    return "If that line makes the batches, make them ahead on another thread or process, and read the loss less often "
           "so that steps can overlap it. If it logs or plots, do that less often.";
  switch (wait.workers) {
    case Workers::keep_up:
      return "The workers keep up, and the cost is in passing batches on. Use larger batches, or fewer tensors in "
             "each.";
    case Workers::wait_outside: return "If the waits are for storage, copy the data to a local disk.";
    case Workers::compute:
      return "Make the loading cheaper, or do it once ahead of training. More workers would not help on these cores.";
    case Workers::unknown: break;
  }
  if (report.run.source != Source::trace)
    return "Speed up whatever fills the queue that the loop reads, or run more of it.";
  return current_count(report.run, Setting::num_workers) == 0
             ? "The loader runs inside the training loop. Give it workers (num_workers)."
             : "Give the loader more workers (num_workers), or make each sample cheaper.";
}

std::string describe_loader(const InputWait& wait, const Report& report) {
  using Workers = InputWait::Workers;
  if (wait.workers == Workers::unknown) return "";
  const std::int64_t workers = current_count(report.run, Setting::num_workers).value_or(0);
  return std::format(" {}{}.",
                     workers == 0 ? "The loader has no workers, so it runs inside the training loop"
                                  : std::format("The loader's workers ({}) were busy {} of the time", workers,
                                                format_percent(wait.workers_busy_share)),
                     wait.workers == Workers::compute        ? ", mostly computing"
                     : wait.workers == Workers::wait_outside ? ", mostly waiting for storage or the like"
                                                             : "");
}

Explanation explain_pause(const Finding& finding, std::string_view plural, std::string remedy) {
  const auto& pause = finding.get<RecurringPause>();
  return {
      std::format("{} take {} of the time.", plural, format_percent(finding.share)),
      std::format("Training stops for {} every {}.{}{}", format_duration(pause.each_s),
                  pause.period_steps < 1.5 ? "step" : std::format("{:.0f} steps", pause.period_steps),
                  pause.only_rank ? std::format(" Only rank {} does it, and the others wait.", *pause.only_rank) : "",
                  pause.is_mostly_loading ? " Most of that is its own loader's work." : ""),
      std::move(remedy)};
}

Explanation explain_jax_recompile(const Finding& finding, const CompileReport& function) {
  const std::string reason = describe_reason(function);
  const auto advise = [&] {
    switch (function.reason) {
      case CompileReason::shape: return "Pad each batch to one shape, or to a few buckets.";
      case CompileReason::type: return "Give that argument one type, with jnp.asarray(value, dtype).";
      case CompileReason::value: return "Take that argument out of static_argnums, and pass it as an array.";
      case CompileReason::new_function: return "Define and jit the function once, outside the loop.";
      default: return "Run with JAX_EXPLAIN_CACHE_MISSES=1 to see what changes.";
    }
  };
  return {std::format("JAX keeps compiling {} again, which takes {} of the time.", function.function,
                      format_percent(finding.share)),
          std::format("It was compiled {} times, in {}{}. Each compiled program stays in memory.", function.count,
                      format_duration(function.total_s), reason.empty() ? "" : ", because " + reason),
          advise()};
}

std::string interval_option(Setting setting, const Report& report) {
  const Framework framework = framework_of(report.run);
  const bool has_an_option = framework == Framework::transformers || framework == Framework::lightning;
  return has_an_option ? std::format(" ({})", option_name(setting, framework)) : "";
}

}  // namespace

std::optional<Explanation> explain_training_work(const Finding& finding, const Report& report) {
  if (const auto* bound = finding.get_if<ModelBound>()) return explain_model_bound(finding, *bound, report);
  if (const auto* outside = finding.get_if<OutsideModel>()) {
    const std::string for_jax = advise_on_own_code(finding, report);
    return {
        {std::format("The loop spends {} of the time outside the model.", format_percent(finding.share)),
         std::format("{} went to neither a loader, the model nor the optimizer, {}.", format_duration(outside->total_s),
                     outside->is_in_most_steps ? "spread over the steps" : "in a few long pauses"),
         !for_jax.empty() ? for_jax
         : outside->is_in_most_steps
             ? "Run that line less often or more cheaply. If it makes the batches, move it into "
               "a DataLoader with workers."
             : "Run that line less often, or in the background."}};
  }
  const auto* work = finding.get_if<HostWork>();
  if (work == nullptr) return std::nullopt;
  const Phase phase = work->phase.value_or(Phase::other);
  return {
      {gpu_headline(finding, report, "idles while the host does other work"),
       std::format("The host launches nothing for over a millisecond at a time{}.",
                   !work->phase            ? ""
                   : phase == Phase::other ? ", mostly outside the model"
                                           : std::format(", mostly in {}", name_of(phase))),
       phase != Phase::other
           ? "Look there for work on the CPU, such as a Python loop or a tensor left on the host."
           : "Do that work less often or on another thread. If it makes the batches, use a DataLoader with workers."}};
}

Explanation explain_input(const Finding& finding, const Report& report) {
  const auto& wait = finding.get<InputWait>();
  if (wait.is_rollouts) {
    return {std::format("Rollouts take {} of the time.", format_percent(finding.share)),
            std::format("For each training step, {} go to acting with the model and stepping the environment.",
                        format_milliseconds(wait.step_ms)),
            "Step more environments at once (a vector environment, as with n_envs or num_envs), so that each call of "
            "the model serves a larger batch. Shorten each one's rollout to match."};
  }
  Explanation text{
      std::format("{} waits for its input, {} of the time.", name_activity(report.run), format_percent(finding.share)),
      std::format("Each step waited {} for data.", format_milliseconds(wait.step_ms)),
      advise_on_input(finding, wait, report)};
  if (const auto& onset = wait.onset) {
    text.summary = std::format("Training has waited for its input since about step {}, {} of the time.", onset->step,
                               format_percent(onset->share));
    text.evidence = std::format("From step {} each step waited {} for data, against {} before.", onset->step,
                                format_milliseconds(onset->after_ms), format_milliseconds(onset->before_ms));
  }
  if (wait.is_between_calls && !wait.onset)
    text.evidence = std::format("For {} before each step the loop runs Python, and the device has nothing to do.",
                                format_milliseconds(wait.step_ms));
  if (wait.is_seen_on_gpu) text.summary = gpu_headline(finding, report, "waits for input");
  text.evidence += describe_loader(wait, report);
  return text;
}

Explanation explain_worker_restart(const Finding& finding, const Report& report) {
  const auto& restart = finding.get<WorkerRestart>();
  const bool is_persistent = current_value(report.run, Setting::persistent_workers) == kOn;
  return {std::format("The loader's workers start again each epoch, which takes {} of the time.",
                      format_percent(finding.share)),
          std::format("{} times, an epoch's first batch came from new workers and took {}. Making a batch takes {}.",
                      finding.count, format_duration(restart.first_batch_s), format_duration(restart.batch_s)),
          is_persistent ? "Make the DataLoader once, outside the loop. Its workers persist only as long as it does."
          : fix_for(finding, Setting::persistent_workers) == nullptr
              ? "Make the workers start faster. In the simulation, persistent workers gain under 5%."
              : std::format("Set {}=True, and make the loader only once. The gain begins with the second epoch.",
                            option_name(Setting::persistent_workers, framework_of(report.run)))};
}

Explanation explain_oversubscription(const Finding& finding, const Report& report) {
  const std::string target = finding.target == kTrainer ? "the training loop" : finding.target.value_or("");
  const std::string cores = format_count(report.resources.cores.value_or(1), "core");
  if (const auto* pool = finding.get_if<SpinningPool>()) {
    return {std::format("The idle threads of {} spin between its runs, and take cores from {}.", target, pool->victim),
            std::format("They used at least {:.1f} of {} outside its runs, while {} waited for one {} of the time.",
                        pool->cores, cores, pool->victim, format_percent(finding.share)),
            "Turn spinning off in the session's options, or with stallwatch.Model(spin=False)."};
  }
  const auto& crowd = finding.get<CrowdedCores>();
  const Fix* threads = fix_for(finding, Setting::threads);
  return {std::format("Too many threads: the thread pools in {} compete for the cores.", target),
          std::format(
              "On average {:.1f} threads were ready to run on {}, and {:.1f} of those waiting were pool threads of {}.",
              crowd.ready_threads, cores, crowd.queued_pool_threads, target),
          threads != nullptr ? std::format("Use no more threads than there are free cores: {}.", code_of(*threads))
          : fix_for(finding, Setting::worker_threads) != nullptr
              ? "Use one thread in each worker: cv2.setNumThreads(0), torch.set_num_threads(1), or OMP_NUM_THREADS=1."
              : "Another library's pool is at fault. Limit it with that library's own call, such as "
                "cv2.setNumThreads(0), or with threadpoolctl."};
}

Explanation explain_gc(const Finding& finding, const Report& report) {
  const auto& pauses = finding.get<GcPauses>();
  const bool has_ranks = report.training && report.training->by_rank.size() > 1;
  return {std::format("Pauses for Python's garbage collector take {} of the time.", format_percent(finding.share)),
          pauses.waited_s > pauses.own_s / 4
              ? std::format("Each rank collects at other steps while the rest wait. Rank {} collected for {}, and "
                            "waited up to {} for the others.",
                            pauses.rank, format_duration(pauses.own_s), format_duration(pauses.waited_s))
              : std::format("Collections stopped the loop for {}.", format_duration(pauses.own_s)),
          has_ranks
              ? "Call gc.freeze() after set-up; or gc.disable(), with gc.collect() on the same step in every rank."
          // Automatic collections start at whichever line allocates, so one line that has them all asks for them.
          : finding.line && finding.line->line.share >= 0.9
              ? "If that line calls gc.collect(), remove it. Otherwise call gc.freeze() after set-up."
              : "Call gc.freeze() after set-up, so that long-lived objects are not scanned again."};
}

Explanation explain_checkpoint(const Finding& finding, const Report& report) {
  return explain_pause(finding, "Checkpoints",
                       std::format("Save less often{}, or in the background (torch.distributed.checkpoint.async_save).",
                                   interval_option(Setting::save_interval, report)));
}

Explanation explain_evaluation(const Finding& finding, const Report& report) {
  std::string remedy =
      std::format("Evaluate less often{}, or on less data.", interval_option(Setting::eval_interval, report));
  if (finding.get<RecurringPause>().is_mostly_loading)
    remedy +=
        std::format(" Give its loader more workers ({}).", option_name(Setting::num_workers, framework_of(report.run)));
  const bool has_no_loader = report.training && !report.training->by_rank.empty() &&
                             !report.training->by_rank[report.training->lead].phases[index_of(Phase::input)];
  if (has_no_loader || find_value(report.run.settings, "rollouts"))
    remedy += " If these calls without gradients make training data instead, give each a larger batch.";
  return explain_pause(finding, "Evaluations", remedy);
}

Explanation explain_recompile(const Finding& finding, const Report& /*report*/) {
  const auto& [last_step, has_given_up, function] = finding.get<Recompiles>();
  if (function) return explain_jax_recompile(finding, *function);
  std::string evidence =
      finding.count == 0 ? ""
      : last_step
          ? std::format("After warm-up it recompiled in {} steps, the last at step {}. ", finding.count, *last_step)
          : std::format("After the first call it recompiled at least {} times. ", finding.count);
  evidence += std::format("Recompiles took {} in all.", format_duration(finding.lost_s));
  return {
      has_given_up
          ? "torch.compile recompiled a function until it reached its limit, and now runs it uncompiled."
          : std::format("torch.compile keeps recompiling, which takes {} of the time.", format_percent(finding.share)),
      evidence,
      std::format("Run with TORCH_LOGS=recompiles to see what changes. {} Call torch.compile once, outside the loop.",
                  finding.fixes.empty() ? "Pass a number that changes as a tensor."
                                        : "If it is shapes, use dynamic=True or a few length buckets.")};
}

Explanation explain_resume(const Finding& finding, const Report& report) {
  const bool is_stateful = finding.count == 0;
  return {
      std::format("Skipping batches on a resume takes {} of the run.", format_percent(finding.share)),
      std::format("Before the first step, {} were loaded and dropped, which took {}.",
                  is_stateful ? "batches" : std::format("{} batches", finding.count), format_duration(finding.lost_s)),
      is_stateful
          ? "Give the dataset state_dict and load_state_dict methods, so that the loader need not read up to its place."
      : framework_of(report.run) == Framework::transformers
          ? "Set ignore_data_skip=True, which starts the data from its beginning, or use a loader that keeps its "
            "place (torchdata's StatefulDataLoader)."
          : "Skip indices in the sampler instead of batches, or use a loader that keeps its place (torchdata's "
            "StatefulDataLoader)."};
}

Explanation explain_slowdown(const Finding& finding, const Report& /*report*/) {
  const auto& slowdown = finding.get<Slowdown>();
  const bool is_outside = slowdown.phase == Phase::other;
  return {std::format("Steps grow slower as the run goes on: they now take {:.1f} times as long.", slowdown.factor),
          std::format("A step took {} in the first quarter of the run and {} in the last. The growth is {}, which "
                      "takes {} of the time.",
                      format_milliseconds(slowdown.first_ms), format_milliseconds(slowdown.last_ms),
                      is_outside ? "in the code outside the model" : std::format("in {}", name_of(slowdown.phase)),
                      format_percent(finding.share)),
          slowdown.phase == Phase::backward
              ? "The graph may grow with each step. Detach whatever is carried from one step to the next."
              : "Look at that line for something that grows with each step, such as a history that is written, copied "
                "or summed whole. Handle only the new part."};
}

Explanation explain_startup(const Finding& finding, const Report& report) {
  constexpr std::array kRemedies{
      "Do the set-up once and keep its result: cache prepared data, and keep downloads (HF_HOME) on a local disk.",
      "Put the Python environment on a local disk, and import less.",
      "Keep the compiler's cache between runs (TORCHINDUCTOR_CACHE_DIR, JAX_COMPILATION_CACHE_DIR), or do not compile "
      "a run this short."};
  const auto& startup = finding.get<Startup>();
  Explanation text{
      std::format("Start-up takes {} of the run.", format_percent(finding.share)),
      std::format(
          "{} passed before training was under way: {} in imports, {} compiling, and {} in the script's own set-up.",
          format_duration(startup.setup_s + startup.imports_s + startup.compiling_s),
          format_duration(startup.imports_s), format_duration(startup.compiling_s), format_duration(startup.setup_s)),
      kRemedies[static_cast<std::size_t>(startup.largest)]};
  if (report.maps.empty() || 2 * report.maps.front().total_s < startup.setup_s) return text;
  const MapReport& map = report.maps.front();
  text.evidence += std::format(" {} took {}.", map.totals.name, format_duration(map.total_s));
  if (map.totals.cache > MapCache::hit) text.remedy = describe_missed_cache(map);
  return text;
}

}  // namespace stallwatch
