"""The steps of a PyTorch job: an optimizer's updates, a CUDA graph's replays, or else the calls of its model."""

from __future__ import annotations

import functools
import math
import os
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .. import settings
from ..settings import loaders, models, process, recomputation, workers
from ..settings.tensors import count_samples, map_tensors
from . import agent, checks, lines, loader_pass, offers
from .agent import Message
from .seeding import seed_all

_MOST_LOSSES = 60


@dataclass
class CapturedCall:
    """A model's latest call outside evaluation."""

    inputs: Any
    autocast: torch.dtype | None
    has_gradients: bool


class TorchLoop:
    def __init__(self, trains: bool) -> None:
        self.trains = trains
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.first_optimizer: Callable[[], Any] = lambda: None
        self.calls: dict[models.Root, CapturedCall] = {}
        self.is_captured = False  # The step is replayed as a CUDA graph, so no model setting reaches it.
        self.widths: set[int] = set()
        self.losses: list[Any] = []
        self.step_loss: Any = None
        self.ready_before = 0
        self.counts_before = (0, 0)

    def introduce(self) -> Message:
        group = torch.distributed
        is_ranked = group.is_available() and group.is_initialized()
        ranks = group.get_world_size() if is_ranked else 1
        return {
            "trains": self.trains,
            "rank": group.get_rank() if is_ranked else 0,
            "ranks": ranks,
            "local_ranks": int(os.environ.get("LOCAL_WORLD_SIZE", ranks)) if is_ranked else 1,
            "library": "torch",
            "gpu": torch.cuda.get_device_name() if torch.cuda.is_initialized() else "",
        }

    def drain(self) -> None:
        if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()

    def begin_block(self) -> None:
        self.ready_before = loader_pass.latest.ready_batches() if loader_pass.latest else 0
        self.counts_before = (process.cache_emptyings, recomputation.calls)
        if torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats()

    def end_block(self, block: dict[str, float]) -> Message:
        block["cache_emptyings"] = process.cache_emptyings - self.counts_before[0]
        block["recomputations"] = recomputation.calls - self.counts_before[1]
        losses = [value if math.isfinite(value := float(each)) else None for each in self.losses]
        details: Message = {"losses": losses, "lengths_vary": len(self.widths) > 1}
        if torch.cuda.is_initialized():
            free, total = torch.cuda.mem_get_info()
            details["gpu_free_share"] = (
                free + torch.cuda.memory_reserved() - torch.cuda.max_memory_allocated()
            ) / total
        if (current := loader_pass.latest) is None or not block["batches"]:
            return details
        if current.length:
            # A block may or may not hold an epoch's start, so each pays its share of one instead.
            block["overhead_s"] = block["batches"] / current.length * current.epoch_overhead_s()
            block["seconds"] += block["overhead_s"] - block["restart_s"]
        # Batches that workers had ready beforehand make a block look faster than the loader can sustain.
        used_up = self.ready_before - current.ready_batches()
        is_steady = block["restart_s"] > 0 or used_up < max(2, 0.1 * block["batches"])
        if not is_steady:  # If no block is steady, the pace is that of the batches that were loaded during this one.
            block["seconds"] *= block["batches"] / max(block["batches"] - used_up, 1)
        batches_per_step = block["batches"] / block["steps"]
        period = current.length if current.length and current.length <= 8 else current.loader.num_workers
        return {
            **details,
            "own_workers": loaders.record_of(current.loader).own["num_workers"],
            "is_steady": is_steady,
            "period": math.ceil(period / batches_per_step),
        }

    def offer(self, request: Message, usual: dict[str, float]) -> list[Message]:
        return offers.list_offers(offers.Job(self, request, usual))

    def check(self, request: Message) -> Message:
        return checks.check(self, request)

    def see_call(self, root: models.Root, inputs: Any) -> None:
        lines.note("model")
        is_first_model = not self.calls or root is next(iter(self.calls))
        device = root.device.type
        autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        self.calls[root] = CapturedCall(map_tensors(torch.Tensor.detach, inputs), autocast, torch.is_grad_enabled())
        if (current := agent.current()) is None or not is_first_model:
            return
        current.meter.add("samples", count_samples(inputs))
        if isinstance(mask := inputs[1].get("attention_mask"), torch.Tensor) and mask.dim() == 2:
            self.widths.add(mask.shape[1])
            current.meter.add("tokens", mask.sum())

    def end_step(self) -> None:
        if self.step_loss is not None and len(self.losses) < _MOST_LOSSES:
            self.losses.append(self.step_loss)
        self.step_loss = None
        agent.end_step(self, replaces=self.trains)


_training, _inference = TorchLoop(trains=True), TorchLoop(trains=False)
generating: TorchLoop | None = None  # It is set while a call of `generate` is the step.
_update_began = 0.0


def install(_torch: Any) -> None:
    # Launches then start alike, so that their losses can be compared. The job's own seeds come later and win.
    seed_all(0)
    loaders.begin_pass = loader_pass.Pass
    loaders.begin_other_pass = _after(_pause, loaders.iterate_plainly)
    models.listeners.append(_see_call)
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    torch.autograd.backward = _after(_see_loss, torch.autograd.backward)
    torch.save = _after(_pause, torch.save)
    torch.cuda.CUDAGraph.replay = _after(_see_replay, torch.cuda.CUDAGraph.replay)  # type: ignore[method-assign]
    for owner, attribute, name in (
        (torch.optim.Optimizer, "__init__", "optimizer"),
        (torch.autograd.set_detect_anomaly, "__init__", "detect_anomaly"),
        (torch.autograd.detect_anomaly, "__init__", "detect_anomaly"),
        (torch.cuda, "empty_cache", "empty_cache"),
        (os, "sched_setaffinity", "affinity"),
    ):
        lines.follow(owner, attribute, name)
    settings.install_with("transformers.training_args", __name__, "install_for_transformers")
    for package in ("lightning.pytorch", "pytorch_lightning"):
        settings.install_with(package + ".trainer.trainer", __name__, "install_for_lightning")
    settings.install_with("safetensors.torch", __name__, "install_for_safetensors")


def install_for_transformers(module: Any) -> None:
    lines.follow(module.TrainingArguments, "__post_init__", lines.OPTIONS)


def install_for_lightning(module: Any) -> None:
    lines.follow(module.Trainer, "__init__", lines.OPTIONS)


def install_for_safetensors(module: Any) -> None:
    module.save_file = _after(_pause, module.save_file)


def _after(first: Callable[..., None], function: Any) -> Any:
    @functools.wraps(function)
    def both(*args: Any, **keywords: Any) -> Any:
        if not _is_unwatched():
            first(*args)
        return function(*args, **keywords)

    return both


def _is_unwatched() -> bool:
    return torch.compiler.is_compiling() or agent.is_answering() or workers.is_in_worker()


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _pause(*_args: Any) -> None:
    if (current := agent.current()) is not None:
        current.meter.pause()


def _see_call(root: models.Root, inputs: Any) -> None:
    # A call inside a backward pass only recomputes what a checkpoint dropped.
    if _is_unwatched() or _is_capturing() or torch._C._current_graph_task_id() != -1:
        return
    if generating is not None:
        if root not in generating.calls:
            generating.see_call(root, inputs)
    elif root.is_evaluating():
        _pause()
    elif models.has_optimizer:
        _training.see_call(root, inputs)
    else:
        # The settings are switched before this call, so the step that ends here began with the one before.
        if _inference.calls and root is next(iter(_inference.calls)):
            _inference.end_step()
        _inference.see_call(root, inputs)


def _see_loss(loss: Any = None, *_args: Any) -> None:
    if torch.is_anomaly_enabled() and (current := agent.current()) is not None:
        current.meter.add("anomaly_checks", 1)
    if len(_training.losses) < _MOST_LOSSES and isinstance(loss, torch.Tensor) and not _is_capturing():
        value = loss.detach().float().mean()
        _training.step_loss = value if _training.step_loss is None else _training.step_loss + value


def _see_replay(*_args: Any) -> None:
    if _training.is_captured:
        _training.end_step()


def _before_update(*_args: Any) -> None:
    global _update_began
    _update_began = time.perf_counter()


def _after_update(optimizer: Any, *_args: Any) -> None:
    if _is_unwatched():
        return
    if _is_capturing():
        _training.is_captured = True
        return
    _training.optimizers.add(optimizer)
    if (current := agent.current()) is not None:
        current.meter.add("optimizer_s", time.perf_counter() - _update_began)
    if _training.first_optimizer() is None:
        _training.first_optimizer = weakref.ref(optimizer)
    if optimizer is _training.first_optimizer():
        _training.end_step()
