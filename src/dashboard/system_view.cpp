#include <format>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "dashboard/chart.hpp"
#include "dashboard/views.hpp"
#include "view/resources.hpp"

namespace stallwatch::dashboard {
namespace {

using namespace ftxui;

constexpr int kNameWidth = 18;
constexpr int kBarWidth = 20;

Element draw_gauge(const std::string& name, Figure share, const std::string& text, bool is_a_limit = false) {
  return hbox({label("  "), label(name, kNameWidth), share ? bar(*share, kBarWidth, is_a_limit) : label("", kBarWidth),
               label(' ' + text)});
}

Element draw_amount(const std::string& name, double used_mib, Figure limit_mib, const std::string& remark = "") {
  return draw_gauge(name, limit_mib.transform([&](double limit) { return ratio(used_mib, limit); }),
                    format_mebibytes(used_mib) + (limit_mib ? " of " + format_mebibytes(*limit_mib) : "") + remark,
                    true);
}

void add_cores_and_memory(Elements& rows, const RunView& run) {
  const Resources& resources = run.latest().resources;
  if (const Figure cores = resources.quota_cores ? resources.quota_cores : Figure(resources.cores);
      cores && resources.cores_used) {
    rows.push_back(draw_gauge(
        "cores", ratio(*resources.cores_used, *cores),
        std::format("{:.2f} of {:.3g}{}", *resources.cores_used, *cores, resources.quota_cores ? " (CPU quota)" : "")));
  }
  const MemoryReport& memory = run.report->memory;
  const std::map<MemoryKind, std::string> names{{MemoryKind::ram, "RAM"},
                                                {MemoryKind::shm, "/dev/shm"},
                                                {MemoryKind::allocated, "torch allocated"},
                                                {MemoryKind::reserved, "torch reserved"}};
  for (const MemoryTotals& row : run.memory) {
    if (!names.contains(row.kind) || (row.kind == MemoryKind::shm && row.most_kib < 1024)) continue;
    std::string name = names.at(row.kind);
    if (row.rank != kNoRank || row.host > 0) name += std::format(" {}", row.rank != kNoRank ? row.rank : row.host + 1);
    const Figure limit = row.room_kib.transform([&](std::int64_t room) { return mib_of_kib(row.last_kib + room); });
    rows.push_back(draw_amount(name, mib_of_kib(run.is_running() ? row.last_kib : row.most_kib), limit,
                               run.is_running() ? "" : " (peak)"));
  }
  if (const auto& growth = memory.growth) {
    rows.push_back(
        label(std::format("  {} grows by {} per hour{}", name_memory(growth->last),
                          format_mebibytes(growth->mib_per_s * kHour),
                          growth->full_in_s ? " and will be full in " + format_duration(*growth->full_in_s) : "")) |
        color(Color::Red));
  }
}

void add_gpus(Elements& rows, const RunView& run) {
  const auto& gpus = run.latest().gpus.empty() ? run.report->gpus : run.latest().gpus;
  if (gpus.empty()) rows.push_back(heading("No GPU was used."));
  for (const GpuReport& gpu : gpus) {
    std::vector<std::string> parts{"busy " + gpu.busy_share.transform(format_percent).value_or("unknown")};
    if (gpu.power_w) parts.push_back(std::format("{:.0f} W", *gpu.power_w));
    if (gpu.highest_temperature_c) parts.push_back(std::format("{:.0f} °C", *gpu.highest_temperature_c));
    for (const Part& reason : gpu.throttled.value_or(std::vector<Part>{})) {
      if (reason.share >= 0.1) parts.push_back(reason.name);
    }
    if (gpu.name) parts.push_back(*gpu.name);
    rows.push_back(draw_gauge(std::format("GPU {}{}", gpu.index, gpu.rank ? std::format(", rank {}", *gpu.rank) : ""),
                              gpu.busy_share, join(parts, ", ")));
    if (gpu.peak_vram_mib)
      rows.push_back(draw_amount("  VRAM", *gpu.peak_vram_mib, gpu.total_vram_mib,
                                 gpu.vram_scope == VramScope::device_wide ? ", device-wide" : ""));
  }
}

void add_ranks(Elements& rows, const RunView& run) {
  const auto& training = run.report->training;
  if (!training || training->by_rank.empty()) return;
  const auto row = [](const auto&... cells) {
    return std::format("{:<6}{:>9}  {:<13}{:>9}{:>9}{:>9}{:>10}{:>9}", cells...);
  };
  rows.push_back(heading(row("rank", "steps", "phase", "input", "forward", "backward", "optimizer", "waiting")));
  for (const RankReport& rank : training->by_rank) {
    const auto time = [](Figure ms) { return ms.transform(format_milliseconds).value_or("-"); };
    const auto of = [&](Phase phase) { return time(rank.step_ms[index_of(phase)]); };
    const bool is_slow = run.report->verdict.cause == Cause::slow_rank && &rank == &training->by_rank[training->lead];
    rows.push_back(
        label((is_slow ? "▶ " : "  ") + row(rank.rank, rank.steps, rank.phase, of(Phase::input), of(Phase::forward),
                                            of(Phase::backward), of(Phase::optimizer), time(rank.exchange_ms))));
  }
}

void add_processes(Elements& rows, const RunView& run) {
  const auto& processes =
      run.latest().memory.processes.empty() ? run.report->memory.processes : run.latest().memory.processes;
  if (processes.empty()) return;
  const auto row = [](const std::string& name, const auto&... cells) {
    return fit(name, 30) + std::format("{:>6}{:>10}{:>7}{:>12}{:>9}", cells...);
  };
  rows.push_back(heading(row("process", "rank", "pid", "count", "RAM", "cores")));
  for (const ProcessReport& process : processes) {
    const auto& stages = run.latest().stages;
    const auto stage = std::ranges::find(stages, process.name, &StageReport::name);
    rows.push_back(
        label("  " + row(process.name, process.rank ? std::to_string(*process.rank) : "-", process.pid,
                         process.processes, format_mebibytes(process.peak_mib),
                         stage != stages.end() && !process.rank ? std::format("{:.2f}", stage->cores_used) : "-")));
  }
}

}  // namespace

Element draw_system(const State& state, Size size, HitMap& hit_map) {
  const RunView& run = *state.shown();
  Elements rows;
  for (const auto add : {add_cores_and_memory, add_gpus, add_ranks, add_processes}) add(rows, run);
  const int left = size.rows - static_cast<int>(rows.size()) - 1;
  Element tables = scrolled(std::move(rows), state.controls.scroll, size.rows, hit_map);
  std::vector<std::pair<const char*, const Tracks*>> wanted{
      {"MiB", &run.history.memory}, {"% busy", &run.history.gpus}, {"cores used", &run.history.cores}};
  std::erase_if(wanted, [](const auto& each) { return each.second->empty(); });
  wanted.resize(std::min<std::size_t>(wanted.size(), size.columns >= kWide ? 2 : 1));
  if (left < 5 || wanted.empty()) return tables;
  Elements charts;
  for (const auto& [title, tracks] : wanted)
    charts.push_back(draw_tracks(title, *tracks, {size.columns / static_cast<int>(wanted.size()), left}));
  return vbox({tables, label(""), hbox(std::move(charts))});
}

}  // namespace stallwatch::dashboard
