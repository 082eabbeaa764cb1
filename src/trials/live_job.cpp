#include "trials/live_job.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "system/cgroup.hpp"
#include "system/memory.hpp"
#include "trials/trial_launch.hpp"

namespace stallwatch {
namespace {

using Answer = TrialLaunch::Message;

std::vector<std::string> own_cores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::string> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(std::to_string(core));
  }
  return cores;
}

std::int64_t count_usable_cores() {
  const auto cores = static_cast<double>(own_cores().size());
  return std::llround(std::ceil(std::min(cores, read_cgroup_limits(getpid()).quota_cores.value_or(cores))));
}

// Returns the share of the host's memory that was free at the peak of a step.
Figure free_host_share(std::int64_t transient_bytes) {
  const CgroupLimits limits = read_cgroup_limits(getpid());
  std::int64_t total = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  Bytes free = read_available_memory();
  if (const Bytes used = read_cgroup_memory_use(limits.memory_folder);
      used && limits.memory_bytes && *limits.memory_bytes < total) {
    total = *limits.memory_bytes;
    free = std::min(free.value_or(total), total - *used);
  }
  return free.transform(
      [&](std::int64_t bytes) { return ratio(std::max<std::int64_t>(bytes - transient_bytes, 0), total); });
}

Answer by_name(const tuning::Config& config) {
  Answer settings = Answer::object();
  for (const auto& [setting, value] : config) settings[traits_of(setting).name] = value;
  return settings;
}

tuning::Config loader_settings(tuning::Config config) {
  std::erase_if(config, [](const auto& each) {
    return each.first > Setting::pin_memory && each.first != Setting::worker_threads && each.first != Setting::affinity;
  });
  return config;
}

Setting setting_named(const std::string& name) { return find_setting(name).value(); }

std::string text_in(const Answer& answer, const char* key) {
  return answer.contains(key) && answer.at(key).is_string() ? answer.at(key).get<std::string>() : "";
}

}  // namespace

void pass_settings(Launch& job, const tuning::Config& config) {
  job.environment["STALLWATCH_SETTINGS"] = join(spell_settings(config), ",");
  job.environment["STALLWATCH_CORES"] = join(own_cores(), ",");
}

std::string describe_processor() {
  std::ifstream processors("/proc/cpuinfo");
  std::string line;
  while (std::getline(processors, line) && !line.starts_with("model name")) continue;
  const std::string_view model = trim(std::string_view(line).substr(line.find(':') + 1));
  return format_count(count_usable_cores(), "core") + (model.empty() ? "" : " of " + std::string(model));
}

LiveJob::LiveJob(Launch job, Nanos budget, bool is_asked_for)
    : job_(std::move(job)), budget_(budget), is_asked_for_(is_asked_for) {}

LiveJob::~LiveJob() = default;

double LiveJob::elapsed_s() const { return seconds(monotonic_now() - began_); }

void LiveJob::finish() {
  if (launch_) launch_->finish();
}

void LiveJob::launch(const tuning::Config& config, Figure timeout_s) {
  current_ = config;
  finish();
  pass_settings(job_, config);
  launch_ = std::make_unique<TrialLaunch>(job_, folder_, interruptions_, began_ + budget_);
  launch_->await_ranks(timeout_s);
  // An earlier launch has shown that the job trains, so any other loop that comes first is passed over.
  while (trains_ && launch_->greeting().at("trains") == false) {
    launch_->release_ranks();
    launch_->await_ranks(timeout_s);
  }
}

tuning::Block LiveJob::measure(const tuning::BlockRequest& request) {
  // New workers all deliver their first batches at once. Every rank must wait for the same number of steps.
  std::int64_t warm = request.warm_steps;
  if (loader_settings(std::exchange(current_, request.config)) != loader_settings(request.config)) {
    const auto workers = request.config.find(Setting::num_workers);
    warm = std::max({warm, std::int64_t{1},
                     workers != request.config.end() ? parse_integer(workers->second).value_or(0) : own_workers_});
  }
  const std::vector<Answer> answers =
      launch_->ask({{"do", "measure"}, {"settings", by_name(request.config)}, {"warm", warm}, {"steps", request.steps}},
                   request.timeout_s);
  trains_ = launch_->greeting().at("trains");
  gpu_ = text_in(launch_->greeting(), "gpu");
  // The ranks wait for each other in every step, and only the first is sure to know of an evaluation.
  const Answer& first = answers.front();
  own_workers_ = first.value("own_workers", own_workers_);
  tuning::Block block{.seconds = first.at("seconds"),
                      .steps = first.at("steps"),
                      .paused_s = first.at("paused_s"),
                      .took_s = first.at("took_s"),
                      .steps_taken = first.at("steps_taken"),
                      .period = first.value("period", 1),
                      .lengths_vary = first.value("lengths_vary", false)};
  for (const Answer& loss : first.value("losses", Answer::array()))
    block.losses.push_back(loss.is_null() ? NAN : loss.get<double>());
  std::int64_t transient_bytes = 0;
  double free_gpu_share = 1;
  for (const Answer& answer : answers) {
    const double to_same_steps = ratio(block.steps, answer.at("steps").get<double>());
    block.samples += to_same_steps * answer.value("samples", 0.0);
    block.loaded_samples += to_same_steps * answer.value("loaded_samples", 0.0);
    block.tokens += to_same_steps * answer.value("tokens", 0.0);
    block.is_steady = block.is_steady && answer.at("is_steady") == true;
    transient_bytes += answer.at("transient_bytes").get<std::int64_t>();
    free_gpu_share = std::min(free_gpu_share, answer.value("gpu_free_share", 1.0));
    for (const auto& [name, reason] : answer.at("declined").items())
      block.declined[setting_named(name)] = job_.secrets.mask_message(reason.get<std::string>());
    for (const std::string name : answer.at("applied")) block.applied.push_back(setting_named(name));
  }
  block.free_memory_share = std::min(free_gpu_share, free_host_share(transient_bytes).value_or(1));
  return block;
}

tuning::Diagnosis LiveJob::diagnose() {
  constexpr Nanos kUntilStored = 1200 * kMillisecond;
  const Nanos observed = launch_->age();
  launch_->wait(kUntilStored);
  // Only a GPU's kernels give predictions, so only there is a profile worth another launch.
  tuning::Diagnosis diagnosis{.has_ended_launch = trains_ && !gpu_.empty()};
  if (diagnosis.has_ended_launch) launch_->profile();
  const std::optional<Report> report = launch_->report(observed);
  if (report) {
    diagnosis.framework = framework_of(report->run);
    if (report->training) diagnosis.total_steps = report->training->total_steps;
    for (const Fix& fix : report->fixes) {
      const Figure speedup = fix.prediction.gain.transform([](const Gain& gain) { return gain.speedup; });
      diagnosis.predictions.push_back({.setting = fix.setting, .to = fix.to, .speedup = speedup, .line = fix.line});
    }
    for (const auto* simulated : {&report->what_if, &report->no_gain}) {
      for (const Prediction& each : *simulated) {
        if (each.is_only(replay::ChangeKind::setting))
          diagnosis.predictions.push_back({setting_named(each.changes[0].name), each.changes[0].other, each.speedup()});
      }
    }
  }
  if (launch_->greeting().at("library") == "onnxruntime") diagnosis.framework = Framework::onnxruntime;
  diagnosis.unit = text_in(launch_->greeting(), "unit");
  if (const auto items = launch_->greeting().find("map_items"); items != launch_->greeting().end())
    diagnosis.map = {.items = items->is_number() ? items->get<double>() : Figure()};
  if (diagnosis.has_ended_launch) finish();
  return diagnosis;
}

std::vector<tuning::Offer> LiveJob::offers(const tuning::Config& config, std::optional<std::int64_t> total_steps) {
  const std::int64_t cores =
      std::max<std::int64_t>(count_usable_cores() / launch_->greeting().at("ranks").get<int>(), 1);
  const std::vector<Answer> answers = launch_->ask({{"do", "offer"},
                                                    {"settings", by_name(config)},
                                                    {"cores", cores},
                                                    {"total_steps", total_steps ? Answer(*total_steps) : Answer()},
                                                    {"is_asked_for", is_asked_for_}});
  std::vector<tuning::Offer> offers;
  for (const Answer& each : answers.front().at("offers")) {
    tuning::Offer& offer = offers.emplace_back(setting_named(each.at("setting")));
    if (!text_in(each, "from").empty()) offer.from = text_in(each, "from");
    offer.to = each.at("to");
    const Answer along = each.value("along", Answer::object());
    for (const auto& [name, value] : along.items()) offer.along[setting_named(name)] = value;
    offer.line = parse_place(text_in(each, "line"));
    offer.options_line = parse_place(text_in(answers.front(), "options_line"));
    offer.obstacle = job_.secrets.mask_message(text_in(each, "obstacle"));
  }
  return offers;
}

tuning::Check LiveJob::check(const tuning::Config& before, const tuning::Config& after,
                             std::optional<Setting> setting) {
  constexpr double kLongestCheckS = 120;
  tuning::Check check;
  for (const Answer& answer : launch_->ask({{"do", "check"},
                                            {"before", by_name(before)},
                                            {"after", by_name(after)},
                                            {"setting", setting ? Answer(traits_of(*setting).name) : Answer()}},
                                           tuning::compiles(after) ? Figure() : kLongestCheckS)) {
    for (const auto& [part, form] : answer.value("form", std::map<std::string, std::string>())) {
      if (after.empty()) untuned_form_[part] = form;
      if (untuned_form_.contains(part) && untuned_form_[part] != form)
        check.problem = part + " would have another form";
    }
    if (answer.contains("problem")) check.problem = job_.secrets.mask_message(text_in(answer, "problem"));
    if (answer.contains("difference"))
      check.difference = std::max(check.difference.value_or(0), answer.at("difference").get<double>());
    check.changes_random_stream = check.changes_random_stream || answer.value("changes_random_stream", false);
  }
  return check;
}

}  // namespace stallwatch
