// The tables of the summary file. The ids and the order of columns are the stored format, so only ever append.
#pragma once

#include "store/table.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

template <>
struct Schema<RunStart> {
  using R = RunStart;
  static constexpr int id = 1;
  static constexpr std::tuple columns{&R::name,         &R::command,     &R::host,       &R::started_at_unix_ns,
                                      &R::usd_per_hour, &R::total_steps, &R::source,     &R::imported_at_unix_ns,
                                      &R::folder,       &R::options,     &R::is_untimed, &R::attempt};
};

template <>
struct Schema<RunEnding> {
  using R = RunEnding;
  static constexpr int id = 2;
  static constexpr std::tuple columns{&R::wall_ns,      &R::exit_code, &R::signal,           &R::stop_reason,
                                      &R::detail_bytes, &R::is_cut,    &R::interrupted_at_ns};
};

template <>
struct Schema<Note> {
  using R = Note;
  static constexpr int id = 3;
  static constexpr std::tuple columns{&R::time_ns, &R::kind, &R::text};
};

template <>
struct Schema<MetricPoint> {
  using R = MetricPoint;
  static constexpr int id = 4;
  static constexpr std::tuple columns{&R::name, &R::time_ns, &R::step, &R::value, &R::rank};
};

template <>
struct Schema<LastEvent> {
  using R = LastEvent;
  static constexpr int id = 5;
  static constexpr std::tuple columns{&R::stage, &R::time_ns, &R::kind, &R::arg, &R::channel, &R::name, &R::inside};
};

template <>
struct Schema<JobTotals> {
  using R = JobTotals;
  static constexpr int id = 6;
  static constexpr std::tuple columns{&R::events,
                                      &R::dropped_events,
                                      &R::steps,
                                      &R::step_items,
                                      &R::probe_ns,
                                      &R::recorder_cpu_ns,
                                      &R::cores,
                                      &R::quota_millicores,
                                      &R::quota_periods,
                                      &R::throttled_periods,
                                      &R::throttled_ns,
                                      &R::peak_rss_bytes,
                                      &R::memory_limit_bytes,
                                      &R::disk_read_bytes,
                                      &R::disk_written_bytes,
                                      &R::idle_core_ns,
                                      &R::unpaired_ranges,
                                      &R::initial_cores,
                                      &R::open_files,
                                      &R::open_file_limit,
                                      &R::profiled_ns};
};

template <>
struct Schema<StageTotals> {
  using R = StageTotals;
  static constexpr int id = 7;
  static constexpr std::tuple columns{&R::name,
                                      &R::replicas,
                                      &R::sampled,
                                      &R::alive_ns,
                                      &R::cpu_ns,
                                      &R::run_queue_ns,
                                      &R::helper_cpu_ns,
                                      &R::helper_run_queue_ns,
                                      &R::busiest_ns,
                                      &R::wait_ns,
                                      &R::seen_ns,
                                      &R::task_items,
                                      &R::calls,
                                      &R::steps,
                                      &R::background,
                                      &R::on_channel,
                                      &R::polling_input_ns,
                                      &R::polling_output_ns,
                                      &R::device_wait_ns,
                                      &R::allowed_cores};
};

template <>
struct Schema<ChannelTotals> {
  using R = ChannelTotals;
  static constexpr int id = 8;
  static constexpr std::tuple columns{&R::id,     &R::name,    &R::capacity,   &R::begin_ns,
                                      &R::end_ns, &R::item_ns, &R::nonempty_ns};
};

template <>
struct Schema<LinkTotals> {
  using R = LinkTotals;
  static constexpr int id = 9;
  static constexpr std::tuple columns{&R::channel, &R::stage, &R::puts, &R::gets, &R::missed_puts, &R::missed_gets};
};

template <>
struct Schema<RangeTotals> {
  using R = RangeTotals;
  static constexpr int id = 10;
  static constexpr std::tuple columns{&R::name,    &R::is_call, &R::count,  &R::total_ns, &R::durations,
                                      &R::self_ns, &R::stage,   &R::domain, &R::device,   &R::pool_cpu_ns};
};

template <>
struct Schema<MetricTotals> {
  using R = MetricTotals;
  static constexpr int id = 11;
  static constexpr std::tuple columns{&R::name, &R::count, &R::nonfinite, &R::first, &R::last,
                                      &R::min,  &R::max,   &R::last_step, &R::rank,  &R::last_finite_step};
};

template <>
struct Schema<LineTotals> {
  using R = LineTotals;
  static constexpr int id = 15;
  static constexpr std::tuple columns{&R::stage,   &R::file,      &R::line, &R::function, &R::inside,
                                      &R::samples, &R::weight_ns, &R::rank, &R::part,     &R::known_frame};
};

template <>
struct Schema<RankTotals> {
  using R = RankTotals;
  static constexpr int id = 18;
  static constexpr std::tuple columns{&R::rank,
                                      &R::ranks,
                                      &R::position,
                                      &R::total_steps,
                                      &R::parameters,
                                      &R::began_ns,
                                      &R::phase,
                                      &R::moved_at_ns,
                                      &R::stepped_at_ns,
                                      &R::phase_ns,
                                      &R::steps,
                                      &R::skipped_steps,
                                      &R::samples,
                                      &R::tokens,
                                      &R::cold_ns,
                                      &R::warm_ns,
                                      &R::warm_steps,
                                      &R::warm_samples,
                                      &R::warm_tokens,
                                      &R::step_durations,
                                      &R::pauses,
                                      &R::first_pause_at,
                                      &R::last_pause_at,
                                      &R::warm_padding,
                                      &R::profiled_steps,
                                      &R::steps_after_profile,
                                      &R::after_profile_ns};
};

template <>
struct Schema<LoopTotals> {
  using R = LoopTotals;
  static constexpr int id = 19;
  static constexpr std::tuple columns{&R::name,      &R::stage,   &R::iterations, &R::total_ns,
                                      &R::durations, &R::planned, &R::position};
};

template <>
struct Schema<MemoryTotals> {
  using R = MemoryTotals;
  static constexpr int id = 20;
  static constexpr std::tuple columns{&R::kind,     &R::name,     &R::rank, &R::least_kib, &R::most_kib,
                                      &R::last_kib, &R::room_kib, &R::pid,  &R::processes};
};

template <>
struct Schema<MemoryPressure> {
  using R = MemoryPressure;
  static constexpr int id = 21;
  static constexpr std::tuple columns{&R::major_faults, &R::stall_ns, &R::swapped_kib, &R::oom_kills};
};

template <>
struct Schema<RegionTotals> {
  using R = RegionTotals;
  static constexpr int id = 22;
  static constexpr std::tuple columns{
      &R::name, &R::count, &R::ram_delta_bytes, &R::ram_peak_bytes, &R::vram_delta_bytes, &R::vram_peak_bytes,
      &R::scope};
};

template <>
struct Schema<GpuTotals> {
  using R = GpuTotals;
  static constexpr int id = 23;
  static constexpr std::tuple columns{&R::uuid,
                                      &R::name,
                                      &R::index,
                                      &R::rank,
                                      &R::is_surely_ours,
                                      &R::unused_gpus,
                                      &R::scope,
                                      &R::peak_vram_kib,
                                      &R::total_vram_kib,
                                      &R::utilization_pct,
                                      &R::power_mw,
                                      &R::clock_mhz,
                                      &R::throttled_clock_mhz,
                                      &R::power_capped,
                                      &R::too_hot,
                                      &R::slowed_by_hardware,
                                      &R::power_limit_mw,
                                      &R::max_clock_mhz,
                                      &R::highest_temperature_c,
                                      &R::shared,
                                      &R::sm_active,
                                      &R::occupancy,
                                      &R::tensor_active,
                                      &R::memory_bandwidth,
                                      &R::energy_mj};
};

template <>
struct Schema<DeviceTotals> {
  using R = DeviceTotals;
  static constexpr int id = 24;
  static constexpr std::tuple columns{
      &R::rank,        &R::device,  &R::uuid,       &R::timing,           &R::name,
      &R::span_ns,     &R::busy_ns, &R::compute_ns, &R::communication_ns, &R::overlap_ns,
      &R::transfer_ns, &R::idle_ns, &R::phase_ns,   &R::host_work_ns};
};

template <>
struct Schema<WorkTotals> {
  using R = WorkTotals;
  static constexpr int id = 25;
  static constexpr std::tuple columns{&R::rank,   &R::device, &R::work,     &R::name, &R::call,
                                      &R::inside, &R::count,  &R::total_ns, &R::bytes};
};

template <>
struct Schema<GenerationTotals> {
  using R = GenerationTotals;
  static constexpr int id = 43;
  static constexpr std::tuple columns{&R::first_ns,
                                      &R::last_ns,
                                      &R::tokens,
                                      &R::prefills,
                                      &R::prefill_ns,
                                      &R::first_token,
                                      &R::decode_steps,
                                      &R::decode_sequences,
                                      &R::decode_ns,
                                      &R::between_tokens,
                                      &R::sampling_ns,
                                      &R::lengths,
                                      &R::length_squares,
                                      &R::length_times,
                                      &R::requests,
                                      &R::prompts,
                                      &R::sequences,
                                      &R::prompt_tokens,
                                      &R::prompt_positions,
                                      &R::trimmable_positions,
                                      &R::finished_slots,
                                      &R::token_squares,
                                      &R::longest,
                                      &R::cache_kib,
                                      &R::uncached_requests,
                                      &R::streamed_requests,
                                      &R::body_kiloweights,
                                      &R::head_kiloweights,
                                      &R::place,
                                      &R::request_starts,
                                      &R::first_token_times,
                                      &R::request_tokens};
};

template <>
struct Schema<MapTotals> {
  using R = MapTotals;
  static constexpr int id = 44;
  static constexpr std::tuple columns{&R::name,     &R::place,   &R::function,     &R::unit,   &R::library,
                                      &R::cache,    &R::workers, &R::uses_threads, &R::calls,  &R::items,
                                      &R::total_ns, &R::send_ns, &R::first_ns,     &R::last_ns};
};

template <>
struct Schema<CompileTotals> {
  using R = CompileTotals;
  static constexpr int id = 45;
  static constexpr std::tuple columns{&R::function, &R::place, &R::reason, &R::detail, &R::count, &R::total_ns};
};

template <>
struct Schema<ModelFacts> {
  using R = ModelFacts;
  static constexpr int id = 27;
  static constexpr std::tuple columns{&R::name,         &R::requested,     &R::in_use,      &R::load_ns,
                                      &R::first_run_ns, &R::profiled_runs, &R::pool_threads};
};

template <>
struct Schema<NodeFacts> {
  using R = NodeFacts;
  static constexpr int id = 28;
  static constexpr std::tuple columns{&R::model, &R::provider, &R::op,    &R::name,
                                      &R::count, &R::time_ns,  &R::bytes, &R::is_trivial};
};

template <>
struct Schema<BenchFacts> {
  using R = BenchFacts;
  static constexpr int id = 29;
  static constexpr std::tuple columns{&R::path,       &R::inputs, &R::max_latency_ns,
                                      &R::rate_per_s, &R::best,   &R::other_arguments};
};

template <>
struct Schema<Trial> {
  using R = Trial;
  static constexpr int id = 30;
  static constexpr std::tuple columns{&R::provider, &R::threads,   &R::batch,  &R::sessions,  &R::offered_per_s,
                                      &R::per_s,    &R::p50_ns,    &R::p99_ns, &R::ram_bytes, &R::vram_bytes,
                                      &R::windows,  &R::is_steady, &R::failure};
};

}  // namespace stallwatch
