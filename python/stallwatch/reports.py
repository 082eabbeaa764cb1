"""A run's report as typed objects. docs/report.md defines each field; one that was not measured is None."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import subprocess
import types
import typing
from dataclasses import dataclass
from typing import Any

from . import _command


@dataclass(frozen=True)
class Machine:
    target: str | None
    kind: str | None
    state: str
    id: str | None
    description: str | None
    detail: str | None
    trouble: str | None
    usd_per_hour: float | None
    uptime_s: float | None
    spent_usd: float | None
    stopped_usd_per_month: float | None
    deadline: str | None
    ended_at: str | None
    results_folder: str | None
    has_results: bool


@dataclass(frozen=True)
class AppliedSetting:
    setting: str
    value: str
    took_effect: bool
    reason: str | None


@dataclass(frozen=True)
class RunFacts:
    name: str
    state: str
    outcome: str
    command: list[str]
    exit_code: int | None
    signal: int | None
    wall_s: float | None
    hosts: list[str]
    started_at: str | None
    git_commit: str | None
    versions: dict[str, str]
    settings: dict[str, Any] | None
    applied: list[AppliedSetting]
    machine: Machine | None


@dataclass(frozen=True)
class Throughput:
    unit: str
    count: int
    per_s: float | None
    samples_per_s: float | None
    tokens_per_s: float | None
    padding_share: float | None


@dataclass(frozen=True)
class HotLine:
    file: str
    line: int
    function: str
    share: float
    inside: str | None


@dataclass(frozen=True)
class Verdict:
    cause: str
    target: str | None
    summary: str
    confidence: str
    stage: str | None
    error: str | None
    evidence: str
    remedy: str
    elsewhere: str
    from_s: float
    to_s: float
    line: HotLine | None
    worth_trying: list[str]


@dataclass(frozen=True)
class Finding:
    cause: str
    target: str
    lost_s: float
    lost_usd: float | None
    evidence: str
    remedy: str
    summary: str
    line: HotLine | None


@dataclass(frozen=True)
class Part:
    name: str
    share: float


@dataclass(frozen=True)
class Stage:
    name: str
    replicas: int
    items: int | None
    cpu_ms_per_item: float | None
    exec_ms_per_item: float | None
    stall_ms_per_item: float | None
    starved_share: float | None
    blocked_share: float | None
    cpu_share: float
    exec_share: float
    cpu_pct_of_pipeline: float | None
    in_fill_pct: float | None
    out_fill_pct: float | None
    pressure: float | None
    hot_lines: list[HotLine] | None
    parts: list[Part]
    sampled: bool
    time: dict[str, float]
    cores_used: float
    busy_ms_per_item: float | None
    gil_share: float | None


@dataclass(frozen=True)
class Channel:
    name: str
    producers: list[str]
    consumers: list[str]
    capacity: int | None
    mean_fill_pct: float | None
    mean_depth: float
    puts: int
    gets: int


@dataclass(frozen=True)
class Range:
    name: str
    domain: str
    device: int
    count: int
    total_ms: float
    p50_ms: float | None
    p99_ms: float | None


@dataclass(frozen=True)
class Phases:
    startup: float | None
    input: float | None
    forward: float | None
    backward: float | None
    optimizer: float | None
    evaluation: float | None
    checkpoint: float | None
    other: float | None

    def __getitem__(self, phase: str) -> float | None:
        return dataclasses.asdict(self)[phase]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Rank:
    rank: int
    steps: int
    phases: Phases
    step_ms: Phases
    exchange_ms: float | None
    last_phase: str


@dataclass(frozen=True)
class Training:
    steps: int
    total_steps: int | None
    epoch: float | None
    eta_s: float | None
    ranks: int
    step_p50_ms: float | None
    step_p99_ms: float | None
    device_phases: Phases | None
    phases: Phases | None
    phases_of_rank: int | None
    skipped_steps: int
    resumed_from: int | None
    cold_steps: int | None
    cold_s: float | None
    by_rank: list[Rank]


@dataclass(frozen=True)
class Metric:
    count: int
    first: float
    last: float
    min: float | None
    max: float | None
    last_step: int
    nonfinite: int


@dataclass(frozen=True)
class Region:
    name: str
    count: int
    ram_delta_mib: float
    ram_peak_mib: float
    vram_delta_mib: float | None
    vram_peak_mib: float | None
    vram_scope: str | None


@dataclass(frozen=True)
class Process:
    name: str
    rank: int | None
    pid: int
    processes: int
    peak_mib: float


@dataclass(frozen=True)
class MemoryMoment:
    time_s: float
    used_mib: float
    room_mib: float | None
    step: int | None


@dataclass(frozen=True)
class Memory:
    peak_rss_mib: float | None
    peak_pss_mib: float | None
    limit_mib: float | None
    growth_mib_per_hour: float | None
    growth_mib_per_step: float | None
    full_in_s: float | None
    growing: str | None
    peak_shm_mib: float | None
    shm_size_mib: float | None
    torch_peak_allocated_mib: float | None
    torch_peak_reserved_mib: float | None
    processes: list[Process]
    regions: list[Region]
    last_moments: list[MemoryMoment]


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str | None
    name: str | None
    rank: int | None
    is_surely_ours: bool
    source: str | None
    span_ms: float | None
    kernels: int | None
    kernel_ms: float | None
    busy_share: float | None
    compute_share: float | None
    communication_share: float | None
    idle_share: float | None
    overlap_share: float | None
    overlap_pct: float | None
    idle_for: dict[str, float] | None
    peak_vram_mib: float | None
    total_vram_mib: float | None
    vram_scope: str | None
    utilization_pct: float | None
    power_w: float | None
    power_limit_w: float | None
    clock_mhz: float | None
    max_clock_mhz: float | None
    highest_temperature_c: float | None
    sm_active_pct: float | None
    occupancy_pct: float | None
    tensor_active_pct: float | None
    memory_bandwidth_pct: float | None
    energy_wh: float | None
    throttled: dict[str, float] | None


@dataclass(frozen=True)
class Kernel:
    name: str
    kind: str | None
    count: int
    total_ms: float
    share: float
    bytes: int | None
    call: str | None
    inside: str | None


@dataclass(frozen=True)
class Resources:
    cores: int | None
    cores_used: float | None
    quota_cores: float | None
    throttled_share: float | None
    disk_read_mib: float | None
    disk_written_mib: float | None


@dataclass(frozen=True)
class ProviderShare:
    name: str
    nodes: int | None
    time_share: float | None


@dataclass(frozen=True)
class OperatorShare:
    name: str | None
    op: str
    provider: str
    nodes: int
    total_ms: float
    time_share: float
    bytes: int


@dataclass(frozen=True)
class ModelRuns:
    name: str
    runs: int
    p50_ms: float | None
    p99_ms: float | None
    load_ms: float | None
    first_run_ms: float | None
    requested_providers: list[str] | None
    profiled_runs: int
    providers: list[ProviderShare] | None
    fallback_share: float | None
    fallback_nodes: list[OperatorShare] | None
    copies: list[OperatorShare] | None
    operators: list[OperatorShare] | None


@dataclass(frozen=True)
class Trial:
    provider: str
    threads: int
    batch_size: int
    sessions: int
    offered_per_s: float | None
    per_s: float | None
    p50_ms: float | None
    p99_ms: float | None
    ram_mib: float | None
    vram_mib: float | None
    usd_per_million: float | None
    windows: int
    is_steady: bool
    failure: str | None


@dataclass(frozen=True)
class Bench:
    run: str
    path: str
    inputs: list[str]
    max_latency_ms: float | None
    rate_per_s: float | None
    best: Trial | None
    python: str | None
    model: ModelRuns
    warnings: list[str]
    trials: list[Trial]


@dataclass(frozen=True)
class Waiting:
    name: str
    count: int
    waiting_p50_ms: float | None
    waiting_p99_ms: float | None
    service_p50_ms: float | None
    service_p99_ms: float | None
    in_service: float | None


@dataclass(frozen=True)
class Server:
    stage: str
    is_idle: bool
    busy_share: float | None
    lag_p50_ms: float | None
    lag_p99_ms: float | None
    requests: Waiting | None
    queues: list[Waiting]
    blocking_line: HotLine | None


@dataclass(frozen=True)
class Cost:
    usd_per_hour: float
    spent_usd: float
    wasted_usd: float | None
    projected_usd: float | None
    usd_per_million_tokens: float | None


@dataclass(frozen=True)
class Unchecked:
    name: str
    what: str
    how: str


@dataclass(frozen=True)
class Quality:
    events: int
    dropped_events: int
    unpaired_ranges: int
    damaged_blocks: int
    overhead_pct: float | None
    recorder_cpu_s: float | None
    hooks: list[str]
    unseen: list[str]
    not_checked: list[Unchecked]


@dataclass(frozen=True)
class Message:
    time_s: float
    level: str
    text: str


@dataclass(frozen=True)
class LastEvent:
    time_s: float
    stage: str
    text: str


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Stack:
    stage: str
    rank: int | None
    pid: int
    tid: int
    frames: list[Frame]


@dataclass(frozen=True)
class Prediction:
    change: str
    changes: list[str]
    wording: str
    is_setting: bool
    speedup: float | None
    low: float | None
    high: float | None
    basis: str | None
    per_s: float | None
    saves_s: float | None
    saves_usd: float | None
    next_bottleneck: str | None
    bound: str | None
    reason: str | None


@dataclass(frozen=True)
class Fix(Prediction):
    setting: str
    old_value: str | None
    new_value: str
    code: str | None
    line: Frame | None
    effect_on_results: str
    precondition: str | None


@dataclass(frozen=True)
class Replay:
    reason: str | None
    error_pct: float | None
    windows: int
    replayed_s: float


@dataclass(frozen=True)
class PhaseVerdict:
    from_s: float
    to_s: float
    cause: str
    target: str | None
    summary: str
    change: str | None
    speedup: float | None


@dataclass(frozen=True)
class StepShare:
    name: str
    share: float
    total_ms: float
    flops: float | None
    bound: str | None


@dataclass(frozen=True)
class ProfiledModule(StepShare):
    type: str
    parent: str | None
    forward_ms: float
    backward_ms: float
    with_children_ms: float
    calls: float


@dataclass(frozen=True)
class ProfiledOperator(StepShare):
    count: float


@dataclass(frozen=True)
class Profile:
    source: str
    rank: int | None
    device: str | None
    timed_on: str
    steps: int | None
    profiled_step_ms: float
    step_before_ms: float | None
    step_after_ms: float | None
    cost_s: float | None
    total_ms: float
    flops_per_step: float | None
    recomputed_flops_per_step: float | None
    flops_per_s: float | None
    peak_flops_per_s: float | None
    mfu: float | None
    precision: str | None
    modules: list[ProfiledModule]
    operators: list[ProfiledOperator]
    outside: list[StepShare]
    syncs: list[str]
    replay: Replay | None


@dataclass(frozen=True)
class RunPart:
    name: str
    wording: str
    time_s: float
    share: float
    usd: float | None


@dataclass(frozen=True)
class Generation:
    requests: int
    prompt_tokens: int | None
    generated_tokens: int
    tokens_per_s: float | None
    ttft_p50_ms: float | None
    ttft_p99_ms: float | None
    inter_token_p50_ms: float | None
    inter_token_p99_ms: float | None
    prefill_share: float
    batch_size: float | None
    kv_cache_mib: float | None
    usd_per_million_tokens: float | None
    line: Frame | None


@dataclass(frozen=True)
class Map:
    name: str
    function: str
    line: Frame | None
    unit: str
    count: int
    calls: int
    total_s: float
    per_s: float | None
    workers: int
    function_share: float | None
    pickling_share: float | None
    cache: str | None


@dataclass(frozen=True)
class Compile:
    function: str
    count: int
    total_s: float
    reason: str | None
    line: Frame | None


@dataclass(frozen=True)
class Report:
    schema: int
    run: RunFacts
    throughput: Throughput | None
    verdict: Verdict
    findings: list[Finding]
    fixes: list[Fix]
    what_if: list[Prediction]
    no_gain: list[Prediction]
    replay: Replay
    phases: list[PhaseVerdict] | None
    stages: list[Stage]
    channels: list[Channel]
    ranges: list[Range]
    training: Training | None
    generation: Generation | None
    maps: list[Map] | None
    compiles: list[Compile] | None
    metrics: dict[str, Metric]
    memory: Memory
    resources: Resources
    gpus: list[Gpu] | None
    kernels: list[Kernel] | None
    profile: Profile | None
    breakdown: list[RunPart] | None
    models: list[ModelRuns] | None
    bench: Bench | None
    server: Server | None
    cost: Cost | None
    quality: Quality
    messages: list[Message]
    last_events: list[LastEvent]
    stacks: list[Stack]


def report(run: str | os.PathLike[str] | None = None) -> Report:
    """Of the run with that name, unique prefix or path; of the latest if left out. Raises stallwatch.Error."""
    typed: Report = _build(Report, json.loads(run_report(run, "--json")))
    return typed


def run_report(run: str | os.PathLike[str] | None, *options: str) -> str:
    command = [_command.find(), "report", *options, *(["--", os.fspath(run)] if run else [])]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise _command.Error(done.stderr.strip().removeprefix("stallwatch: "))
    return done.stdout


@functools.cache
def _find_field_types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _build(kind: Any, value: Any) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _build(inner[0], value)
    if origin is list:
        return [_build(inner[0], each) for each in value]
    if origin is dict:
        return {name: _build(inner[1], each) for name, each in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _build(field, value[name]) for name, field in _find_field_types(kind).items()})
    return float(value) if kind is float else value  # "nan" and "inf" are strings in JSON
