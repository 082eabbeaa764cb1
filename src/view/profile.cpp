#include "view/profile.hpp"

#include <format>
#include <ranges>

#include "base/text.hpp"
#include "view/messages/messages.hpp"
#include "view/prediction.hpp"
#include "view/resources.hpp"

namespace stallwatch {
namespace {

constexpr double kWorthListing = 0.005;

std::string format_flops(double flops) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t prefix = 0;
  for (; flops >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) flops /= 1000;
  return std::format("{:.3g} {}FLOP", flops, kPrefixes[prefix]);
}

std::string name_module(const ModuleReport& module, std::size_t width) {
  const std::string type = module.name.ends_with(module.type) ? "" : " (" + module.type + ')';
  return fit_path(printable(module.name), width - std::min(type.size(), width / 2)) + type;
}

std::string name_operator(const OperatorReport& each) {
  return each.name.contains('<') || each.name.starts_with("void ") ? shorten_kernel(each.name) : each.name;
}

std::string describe_flops(const ProfileReport& profile) {
  if (!(profile.flops_per_step > 0.0)) return "";
  std::string text = format_flops(*profile.flops_per_step) + (profile.steps > 0 ? " a step" : " in all");
  if (profile.flops_per_s) text += ", " + format_flops(*profile.flops_per_s) + "/s";
  if (profile.mfu)
    text += std::format(": MFU {:.{}f}% of the {} peak", 100 * *profile.mfu, *profile.mfu < 0.1 ? 1 : 0,
                        name_of(profile.precision));
  return profile.flops_per_s && !profile.unprofiled_step_ms ? text + ", while profiled" : text;
}

std::string describe_bounds(const ProfileReport& profile) {
  std::vector<std::string> parts;
  for (std::size_t bound = 0; bound < kBounds; ++bound) {
    if (profile.bound_shares[bound] >= kWorthListing)
      parts.push_back(
          std::format("{} {}", name_of(static_cast<Bound>(bound)), format_percent(profile.bound_shares[bound])));
  }
  return join(parts, ", ");
}

std::string describe_steps(const ProfileReport& profile) {
  std::string text = profile.steps > 0
                         ? std::format("{} of {} each", format_count(profile.steps, "step"),
                                       format_milliseconds(profile.profiled_step_ms))
                         : std::format("{} with no step marks", format_milliseconds(profile.profiled_step_ms));
  if (profile.rank) text += std::format(" on rank {}", *profile.rank);
  if (profile.source == TraceSource::profile && profile.step_before_ms)
    text += std::format("; {} before the profile", format_milliseconds(*profile.step_before_ms));
  if (profile.source == TraceSource::profile && profile.step_after_ms)
    text += std::format("{} {} after it", profile.step_before_ms ? " and" : ";",
                        format_milliseconds(*profile.step_after_ms));
  return text;
}

std::string draw_share(const std::string& name, const StepShare& share, const std::string& middle) {
  return std::format("  {} {:>4} {} {:>11}  {}", fit(name, 33), format_percent(share.share), middle,
                     share.flops > 0.0 ? format_flops(*share.flops)
                     : share.flops     ? ""
                                       : "?",
                     share.bound ? name_of(*share.bound) : "");
}

void trim_right(Lines& lines) {
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace

std::string fit_path(std::string name, std::size_t width) {
  for (std::size_t dot = 0; display_width(name) > width && (dot = name.find('.', 1)) != std::string::npos;)
    name = "…" + name.substr(dot + 1);
  return name;
}

const char* name_of(Bound bound) {
  return std::array{"compute", "memory", "launch", "communication"}[std::to_underlying(bound)];
}

const char* name_of(Precision precision) {
  constexpr std::array kNames{"unknown", "fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "integer"};
  return kNames[std::to_underlying(precision) < kNames.size() ? std::to_underlying(precision) : 0];
}

std::string name_of(const RunPart& part) {
  constexpr std::array kNames{"startup", "pauses",       "profiling",    "input",         "idle_gpu_",  "idle_gpu",
                              "compute", "memory_bound", "launch_bound", "communication", "other_work", "shutdown"};
  return std::string(kNames[std::to_underlying(part.kind)]) +
         (part.kind == RunPart::Kind::idle_gpu ? kIdleNames[index_of(part.idle_for)] : "");
}

std::string describe_part(const RunPart& part) {
  constexpr std::array kWords{"start-up",       "pauses",        "profiling",  "waiting for input",
                              "GPU idle ",      "GPU idle",      "compute",    "memory-bound work",
                              "tiny operators", "communication", "other work", "shutdown"};
  return std::string(kWords[std::to_underlying(part.kind)]) +
         (part.kind == RunPart::Kind::idle_gpu ? describe_idle(part.idle_for) : "");
}

void summarize_profile(Lines& lines, const Report& report, Style style) {
  constexpr std::size_t kMostNamed = 4;
  if (!report.profile || report.profile->source == TraceSource::kernels) return;
  const ProfileReport& profile = *report.profile;
  std::vector<std::string> modules;
  for (const ModuleReport& each : profile.modules | std::views::take(kMostNamed)) {
    if (each.share >= 0.02)
      modules.push_back(std::format("{} {}", fit_path(printable(each.name), 32), format_percent(each.share)));
  }
  const bool is_of_decoding = report.generation && !report.training && profile.unprofiled_step_ms && !modules.empty();
  add_labelled(lines, "Modules", (is_of_decoding ? "in decoding only: " : "") + join(modules, ", "), 2, style);
  std::vector<std::string> operators;
  for (const OperatorReport& each : profile.operators | std::views::take(kMostNamed - 1)) {
    const std::string name = name_operator(each);
    if (each.share >= 0.02)
      operators.push_back(std::format("{} {}{}", fit(name, std::min<std::size_t>(display_width(name), 30)),
                                      format_percent(each.share),
                                      each.bound ? std::format(" ({})", name_of(*each.bound)) : ""));
  }
  add_labelled(lines, "Operators", join(operators, ", "), 2, style);
  add_labelled(lines, "FLOPs", describe_flops(profile), 1, style);
  constexpr double kClearlySlower = 1.05;
  if (profile.is_of_gpu && profile.step_before_ms && profile.step_after_ms > kClearlySlower * *profile.step_before_ms)
    add_labelled(lines, "Profile", describe_steps(profile), 2, style);
}

std::string describe_breakdown(const Report& report) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<RunPart> parts = report.breakdown;
  std::ranges::stable_sort(parts, std::greater{}, &RunPart::time_s);
  std::vector<std::string> words;
  for (const RunPart& part : parts | std::views::take(kMostNamed)) {
    if (part.share >= 0.02)
      words.push_back(describe_part(part) + ' ' + (part.usd ? format_dollars(*part.usd) : format_percent(part.share)));
  }
  return join(words, ", ");
}

Lines draw_profile(const Report& report, std::size_t most, Style style) {
  if (!report.profile) return {};
  const ProfileReport& profile = *report.profile;
  Lines lines;
  add_labelled(lines, "Profile", describe_steps(profile), 2, style);
  add_labelled(
      lines, "Shares",
      std::format("of {} of {}", format_milliseconds(profile.total_ms),
                  profile.is_of_gpu ? "kernels on " + profile.device.value_or("the GPU") : "a step on the CPU"),
      1, style);
  add_labelled(lines, "FLOPs",
               profile.flops_per_step ? describe_flops(profile) : "unknown: some products have no shapes in the trace",
               1, style);
  add_labelled(lines, "Bound by", describe_bounds(profile), 1, style);
  const auto heading = [&](const char* name, const char* first, const char* second) {
    lines.emplace_back();
    lines.push_back(style(
        Ink::dim, std::format("  {:<32} {:>5} {:>8} {:>8} {:>11}  bound", name, "share", first, second, "FLOPs")));
  };
  const auto times = [](double first_ms, double second_ms) {
    return std::format("{:>8} {:>8}", first_ms > 0 ? format_milliseconds(first_ms) : "",
                       second_ms > 0 ? format_milliseconds(second_ms) : "");
  };
  if (!profile.modules.empty()) {
    heading("module", "forward", "backward");
    for (const ModuleReport& each : profile.modules | std::views::take(most)) {
      if (each.share >= kWorthListing)
        lines.push_back(draw_share(name_module(each, 33), each, times(each.forward_ms, each.backward_ms)));
    }
    for (const StepShare& each : profile.outside) {
      if (each.share >= kWorthListing) lines.push_back(draw_share("outside modules: " + each.name, each, times(0, 0)));
    }
  }
  heading("operator", "calls", "time");
  for (const OperatorReport& each : profile.operators | std::views::take(most)) {
    if (each.share >= kWorthListing)
      lines.push_back(
          draw_share(name_operator(each), each,
                     std::format("{:>8.0f} {:>8}", std::ceil(each.count), format_milliseconds(each.total_ms))));
  }
  trim_right(lines);
  return lines;
}

Lines draw_breakdown(const Report& report, Style style) {
  if (report.breakdown.empty()) return {};
  Lines lines{style(Ink::dim, std::format("  {:<32} {:>5} {:>8}{}", "the run's time", "share", "time",
                                          report.cost ? "     cost" : ""))};
  for (const RunPart& part : report.breakdown) {
    if (part.share >= kWorthListing)
      lines.push_back(std::format("  {} {:>4} {:>8} {:>8}", fit(describe_part(part), 33), format_percent(part.share),
                                  format_duration(part.time_s), part.usd ? format_dollars(*part.usd) : ""));
  }
  trim_right(lines);
  return lines;
}

std::string render_profile(const Report& report, Style style) {
  constexpr std::size_t kMostRows = 10;
  Lines lines = draw_profile(report, kMostRows, style);
  if (!report.verdict.fixes.empty()) lines.emplace_back();
  draw_fixes(lines, report, style);
  return join_lines(lines);
}

}  // namespace stallwatch
