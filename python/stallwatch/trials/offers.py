"""Says which values of each setting are worth a trial in a PyTorch job as it runs now."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from ..hooks import configuration
from ..settings import attention, collection, layout, loaders, models, optimizers, padding, state, workers
from ..settings.tensors import allows_tf32, is_rounding_coarse
from . import lines, loader_pass
from .agent import Message

if TYPE_CHECKING:
    from .torch_loop import TorchLoop

_WORTH_TRYING = 0.03  # A part of the step that is smaller than this cannot give a measurable gain.
_MOST_WORKERS = 32
_THREADS_OF_A_PLAIN_WORKER = 3


@dataclass
class Offer:
    current: object
    values: list[Any]
    obstacle: str | None = None
    along: dict[str, str] = field(default_factory=dict)  # These are tried together with it.
    line: str | None = None


class Job:
    def __init__(self, loop: TorchLoop, request: Message, usual: dict[str, float]) -> None:
        self.loop, self.usual = loop, usual
        self.cores: int = request["cores"]
        self.total_steps: int | None = request.get("total_steps")
        self.is_asked_for: bool = request["is_asked_for"]  # The user named the settings, so small parts count too.
        self.epoch = loader_pass.latest if usual.get("batches") else None
        self.options = loaders.choose_options(self.epoch.loader) if self.epoch else {"num_workers": 0}
        self.roots = [root for root in loop.calls if root.model is not None]
        self.is_on_gpu = any(root.device.type == "cuda" for root in self.roots)
        self.open_roots: list[models.Root] = [] if loop.is_captured else [root for root in self.roots if root.is_open()]

    def share(self, name: str) -> float:
        return min(self.usual.get(name, 0) / max(self.usual.get("seconds", 0), 1e-9), 1)

    def spends_on(self, name: str) -> bool:
        return self.is_asked_for or self.share(name) >= _WORTH_TRYING

    def has_layer(self, kind: Any) -> bool:
        return any(isinstance(each, kind) for root in self.open_roots for each in root.model.modules())

    def worker_pids(self) -> list[int]:
        inner = self.epoch.inner if self.epoch and self.options["num_workers"] else None
        return [each.pid for each in getattr(inner, "_workers", ()) if each.is_alive()]

    def for_loader(self, name: str, values: list[Any], applies: object) -> Offer | None:
        if self.epoch is None or not applies:
            return None
        return Offer(self.options.get(name), values, line=configuration.find_loader_line(self.epoch.loader.dataset))


def _switch(to: str, applies: object) -> Offer | None:
    return Offer("on" if to == "off" else "off", [to]) if applies else None


def _num_workers(job: Job) -> Offer | None:
    now, waiting = job.options["num_workers"], job.share("input_s")
    if job.epoch is None:
        return None
    # Sending a batch between processes can cost more than loading it.
    none = [0] if loaders.record_of(job.epoch.loader).own["num_workers"] and not job.is_on_gpu else []
    if not job.spends_on("input_s"):
        fewer = [job.cores] if now > job.cores and not state.value("num_workers") else []
        return job.for_loader("num_workers", none + fewer, True)
    # Each worker must load a few batches to repay its start, and a trial needs a few rounds of all of them.
    most = max(min(_MOST_WORKERS, (job.epoch.length or _MOST_WORKERS * 4) // 4, (job.total_steps or 1000) // 20), 2)
    if now == 0:
        # Workers that mostly wait may outnumber the cores.
        computing = max(job.usual.get("input_cpu_s", 0) / max(job.usual.get("input_s", 0), 1e-9), 0.01)
        needed = math.ceil(1.25 * waiting / max(1 - waiting, 0.01))
        first = min(needed, max(round(job.cores / computing), 1), max(2 * job.cores, 8), most)
        values = [first] + ([first // 2] if first > 1 else [2] if job.cores > 1 and waiting > 0.3 else [])
    else:
        values = [max(min(2 * now, most), now)] + ([] if state.value("num_workers") else [job.cores])
        values += none
    offer = job.for_loader("num_workers", values, True)
    assert offer is not None
    offer.obstacle = loaders.find_obstacle(job.epoch.loader) or job.epoch.history.obstacle
    # Starting workers for each short epoch can cost more than they gain.
    epoch_s = (job.epoch.length or math.inf) * job.usual["seconds"] / job.usual["batches"]
    if now == 0 and epoch_s < 30:
        offer.along = {"persistent_workers": "on"}
    return offer


def _persistent_workers(job: Job) -> Offer | None:
    restarts = job.options["num_workers"] and not job.options["persistent_workers"]
    return job.for_loader(
        "persistent_workers", ["on"], restarts and (job.spends_on("overhead_s") or job.spends_on("restart_s"))
    )


def _prefetch_factor(job: Job) -> Offer | None:
    """A deeper queue evens out bursts, and cannot help a loader that is always behind."""
    now = job.options.get("prefetch_factor") or 0
    is_bursty = job.spends_on("input_s") and job.share("input_s") < 0.5
    return job.for_loader("prefetch_factor", [4], 0 < now < 4 and is_bursty)


def _pin_memory(job: Job) -> Offer | None:
    return job.for_loader("pin_memory", ["on"], job.is_on_gpu and not job.options.get("pin_memory"))


def _worker_threads(job: Job) -> Offer | None:
    threads = (len(os.listdir(f"/proc/{pid}/task")) for pid in job.worker_pids())
    return (
        Offer(None, [1]) if any(job.is_asked_for or count > _THREADS_OF_A_PLAIN_WORKER for count in threads) else None
    )


def _affinity(job: Job) -> Offer | None:
    allowed = workers.allowed_cores()
    return _switch("off", any(os.sched_getaffinity(pid) < allowed for pid in (0, *job.worker_pids())))


def _threads(job: Job) -> Offer | None:
    now = torch.get_num_threads()
    if job.is_on_gpu:
        return (
            Offer(now, [1])
            if job.is_asked_for or (not job.options["num_workers"] and job.spends_on("input_s"))
            else None
        )
    return Offer(now, [job.cores, max(job.cores // 2, 1), max(job.cores - job.options["num_workers"], 1)])


def _trim_padding(job: Job) -> Offer | None:
    for root in job.open_roots if job.loop.trains else ():
        inputs = job.loop.calls[root].inputs
        if fills := padding.find_fills(inputs):
            _, width, kept = padding.measure_batch(inputs, fills)
            if kept < width:
                return _switch("on", True)
    return None


def _attention(job: Job) -> Offer | None:
    kinds = {own for root in job.open_roots for _, own in attention.find_models(root.model)}
    return Offer("eager", ["sdpa"]) if "eager" in kinds else None


def _optimizer(job: Job) -> Offer | None:
    unfused = [each for each in job.loop.optimizers if not all(group.get("fused") for group in each.param_groups)]
    if not unfused or job.loop.is_captured or not (job.is_on_gpu or job.spends_on("optimizer_s")):
        return None
    return Offer(None, ["fused"], obstacle=next(filter(None, map(optimizers.find_obstacle, unfused)), None))


def _channels_last(job: Job) -> Offer | None:
    has_images = any(layout.has_images(job.loop.calls[root].inputs) for root in job.open_roots)
    return _switch("on", has_images and job.has_layer(torch.nn.Conv2d))


def _cudnn_benchmark(job: Job) -> Offer | None:
    convolves = job.is_on_gpu and job.has_layer(torch.nn.modules.conv._ConvNd)
    return _switch("on", convolves and not torch.backends.cudnn.benchmark)


def _is_compiled_by_job(job: Job) -> bool:
    frames = getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0)
    return any(root.is_compiled for root in job.roots) or bool(frames and not any(root.compiled for root in job.roots))


def _compile(job: Job) -> Offer | None:
    if not _is_compiled_by_job(job):
        return _switch("on", job.open_roots)
    # Compiled code is worth switching off only if it is compiled again and again.
    return _switch(
        "off", job.is_asked_for or torch._dynamo.utils.counters["stats"]["unique_graphs"] > 4 * len(job.roots)
    )


def _precision(job: Job) -> Offer | None:
    def is_full(root: models.Root) -> bool:
        is_wrapped = "_original_forward" in vars(root.model) and is_rounding_coarse(root.model)
        return (
            next(root.model.parameters()).dtype == torch.float32
            and not job.loop.calls[root].autocast
            and not is_wrapped
        )

    if not job.open_roots or not all(map(is_full, job.open_roots)):
        return None
    if job.is_on_gpu:
        has_tensor_cores = torch.cuda.get_device_capability()[0] >= 8
        values = ["bf16"] + ([] if allows_tf32() else ["tf32"])
        return Offer("float32", values, obstacle=None if has_tensor_cores else "this GPU has neither bf16 nor tf32")
    with open("/proc/cpuinfo") as processors:
        is_fast = "bf16" in processors.read()
    return Offer("float32", ["bf16"]) if is_fast or job.is_asked_for else None


# What is cheap to try and likely to gain comes first.
_OFFERS: dict[str, Callable[[Job], Offer | None]] = {
    "detect_anomaly": lambda job: _switch("off", torch.is_anomaly_enabled() or job.usual.get("anomaly_checks")),
    "affinity": _affinity,
    "num_workers": _num_workers,
    "trim_padding": _trim_padding,
    "gc": lambda job: _switch("off", job.spends_on("gc_s")),
    "empty_cache": lambda job: _switch("off", job.is_on_gpu and job.usual.get("cache_emptyings")),
    "gradient_checkpointing": lambda job: _switch("off", job.open_roots and job.usual.get("recomputations")),
    "persistent_workers": _persistent_workers,
    "threads": _threads,
    "attention": _attention,
    "worker_threads": _worker_threads,
    "optimizer": _optimizer,
    "channels_last": _channels_last,
    "pin_memory": _pin_memory,
    "prefetch_factor": _prefetch_factor,
    "compile": _compile,
    "cuda_graphs": lambda job: _switch("on", job.is_on_gpu and job.open_roots and not _is_compiled_by_job(job)),
    "cudnn_benchmark": _cudnn_benchmark,
    "precision": _precision,
}


def _make_offer(name: str, job: Job) -> Offer | None:
    try:
        return _OFFERS[name](job)
    except Exception as error:
        return Offer(None, [""], obstacle=f"the job could not be inspected for it ({state.describe(error)})")


def _find_line(name: str, job: Job) -> str | None:
    if name == "gc":
        return collection.last_caller
    if name in ("trim_padding", "worker_threads") and job.epoch:
        return configuration.find_loader_line(job.epoch.loader.dataset)
    return lines.found.get(name if name in ("optimizer", "detect_anomaly", "empty_cache", "affinity") else "model")


def list_offers(job: Job, names: Iterable[str] = _OFFERS) -> list[Message]:
    def spell(value: object) -> str | None:
        return None if value is None else ("on" if value else "off") if isinstance(value, bool) else str(value)

    return [
        {
            "setting": name,
            "from": spell(offer.current),
            "to": to,
            "obstacle": offer.obstacle,
            "along": offer.along,
            "line": offer.line or _find_line(name, job),
        }
        for name in names
        if (offer := _make_offer(name, job))
        for to in dict.fromkeys(map(spell, offer.values))
        if to not in (spell(offer.current), state.wanted.get(name))
    ]
