#include "view/explanation.hpp"

#include "view/messages/messages.hpp"
#include "view/run_summary.hpp"

namespace stallwatch {
namespace {

std::string describe_unjudged(const UnjudgedTime& time) {
  using Mostly = UnjudgedTime::Mostly;
  constexpr std::array kWhen{"before this", "after this", "after the last step"};
  const std::string what =
      time.mostly == Mostly::imports ? ", mostly imports"
      : time.mostly == Mostly::idle  ? ", with every stage waiting"
      : time.mostly == Mostly::unknown
          ? ""
          : std::format(", mostly {} {}", time.stage, time.mostly == Mostly::waiting ? "waiting" : "computing");
  return std::format("{} ({} of the run) came {}{}.", format_duration(time.length_s), format_percent(time.share),
                     kWhen[static_cast<std::size_t>(time.when)], what);
}

UncheckedText describe(Unchecked what, const Report& report) {
  const std::string& run = report.run.name;
  const auto by_trying = [&](const char* name, Setting setting, const char* value) {
    return UncheckedText{traits_of(setting).name, name,
                         std::format("try `{}`", code_for(setting, framework_of(report.run), value)), true};
  };
  switch (what) {
    case Unchecked::operators:
      return {"operators", "operators",
              find_value(report.run.versions, "torch") ? "`stallwatch run --profile` times them"
                                                       : "`stallwatch model MODEL.onnx` times them"};
    case Unchecked::kernels:
      return {"kernels", "GPU kernels",
              find_value(report.run.versions, "torch") ? "`stallwatch run --profile` traces them"
                                                       : "`stallwatch run --kernels` traces them"};
    case Unchecked::precision: return by_trying("precision", Setting::precision, "bf16");
    case Unchecked::compile: return by_trying("compilation", Setting::compile, kOn);
    case Unchecked::step_phases:
      return {"step_phases", "the parts of a step",
              report.run.source == Source::log ? "`stallwatch run -- COMMAND` times them"
                                               : "put `with stallwatch.span(NAME):` around each"};
    case Unchecked::settings: return {"settings", "settings", "try more workers or larger queues", true};
    case Unchecked::load: return {"load", "heavier load", "record it again under more requests"};
    case Unchecked::code: break;
  }
  return {"code", "whether its code could do less work",
          std::format("`stallwatch export {} --to speedscope` shows the stacks", run)};
}

}  // namespace

Explanation explain(const Finding& finding, const Report& report) {
#define STALLWATCH_ROW(name, ...) explain_##name,
  constexpr std::array kMessages{STALLWATCH_CAUSES(STALLWATCH_ROW)};
#undef STALLWATCH_ROW
  return kMessages[static_cast<std::size_t>(finding.cause)](finding, report);
}

Explanation explain_verdict(const Report& report) {
  const Finding& verdict = report.verdict;
  Explanation text = explain(verdict, report);
  if (has_died(report) && verdict.cause != Cause::out_of_memory && verdict.cause != Cause::failed)
    text.summary = std::format("The job {}. {}", describe_death(report.run), text.summary);
  if (!report.gpu_time || !is_about_speed(verdict.cause) || verdict.cause == Cause::device) return text;
  text.evidence += text.evidence.empty() ? "" : " ";
  text.evidence += verdict.priority == Priority::bound ? describe_gpu_time(report)
                                                       : std::format("{} was busy {} of the time.", name_gpu(report),
                                                                     format_percent(report.gpu_time->busy));
  return text;
}

std::string abridge(const Finding& verdict) {
  const std::string target = verdict.target.value_or("");
  switch (verdict.cause) {
    case Cause::stage_cpu: return target + " computes";
    case Cause::stage_wait: return target + " waits";
    case Cause::slow_rank: return "slow " + target;
    case Cause::input: return "slow input";
    case Cause::device: return "GPU-bound";
    case Cause::divergence: return "diverged";
    case Cause::gil: return "the GIL";
    case Cause::paced_source: return "keeps up";
    case Cause::cores: return "few cores";
    default: break;
  }
  std::string name = name_of(verdict.cause);
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string describe_elsewhere(const Report& report) {
  if (report.outranked) return explain(*report.outranked, report).summary;
  std::vector<std::string> sentences;
  for (const UnjudgedTime& time : report.unjudged) {
    if (is_about_speed(report.verdict.cause)) sentences.push_back(describe_unjudged(time));
  }
  return join(sentences, " ");
}

std::vector<UncheckedText> describe_unchecked(const Report& report) {
  std::vector<UncheckedText> texts;
  texts.reserve(report.not_checked.size());
  for (const Unchecked what : report.not_checked) texts.push_back(describe(what, report));
  return texts;
}

const char* name_activity(const RunSummary& run) {
  return find_value(run.settings, "activity") == "predict" ? "Inference" : "Training";
}

std::string describe_second_run(const Report& report) {
  return std::format("record the changed job and run `stallwatch compare {} NEW_RUN`", report.run.name);
}

const StageReport& stage_named(const Report& report, const std::optional<std::string>& name) {
  static const StageReport none;
  const auto found = std::ranges::find(report.stages, name, &StageReport::name);
  return found != report.stages.end() ? *found : none;
}

const Fix* fix_for(const Finding& finding, Setting setting) {
  const auto found = std::ranges::find(finding.fixes, setting, &Fix::setting);
  return found != finding.fixes.end() ? &*found : nullptr;
}

std::string assignment(const Fix& fix) { return option_name(fix.setting, fix.prediction.framework) + '=' + fix.to; }

}  // namespace stallwatch
