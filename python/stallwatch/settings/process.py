"""The settings that are one value in torch or in the process: threads, affinity, anomaly detection and GPU switches."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from . import state, workers
from .tensors import allows_tf32

cache_emptyings = 0


class Override:
    """Holds one value at the setting's, and gives the job its own back when the setting goes."""

    def __init__(
        self, name: str, read: Callable[[], Any], write: Callable[[Any], object], convert: Callable[[str], Any]
    ) -> None:
        self.name, self.read, self.write, self.convert = name, read, write, convert
        self.own: Any = None
        self.written: Any = None
        state.enforcers.append(self.enforce)

    def enforce(self) -> None:
        chosen = state.value(self.name)
        target = self.convert(chosen) if chosen is not None else None
        if target is None:
            if self.own is not None:
                self.write(self.own)
            self.own = self.written = None
            return
        if workers.is_in_worker():
            return
        if (current := self.read()) != target:
            self.own = self.own if current == self.written else current
            self.write(target)
            self.written = target
        state.took_effect(self.name)

    def follow(self, setter: str) -> None:
        """Enforces the setting right after each of the job's own calls of that function of torch's."""
        original = getattr(torch, setter)

        @functools.wraps(original)
        def set_and_enforce(*args: Any, **keywords: Any) -> None:
            original(*args, **keywords)
            if sys._getframe(1).f_code.co_name != "_worker_loop":
                self.enforce()

        if state.may_be_wanted(self.name):
            setattr(torch, setter, set_and_enforce)


def install(_torch: Any) -> None:
    def is_on(chosen: str) -> bool:
        return chosen == "on"

    built_in = torch._C
    Override("threads", torch.get_num_threads, torch.set_num_threads, int).follow("set_num_threads")
    Override("detect_anomaly", torch.is_anomaly_enabled, torch.set_anomaly_enabled, is_on).follow("set_anomaly_enabled")
    Override("cudnn_benchmark", built_in._get_cudnn_benchmark, built_in._set_cudnn_benchmark, is_on)
    Override("precision", allows_tf32, built_in._set_cublas_allow_tf32, {"tf32": True}.get)
    Override("affinity", lambda: os.sched_getaffinity(0), workers.confine, {"off": workers.allowed_cores()}.get)
    Override("compile", lambda: torch._dynamo.config.disable, _disable_compiler, {"off": True}.get)
    if state.may_be_wanted("empty_cache"):
        _skip_emptying()
    if "compile" not in state.wanted:  # That one imports the compiler, which cannot be done this early.
        state.enforce()


def _disable_compiler(is_disabled: bool) -> None:
    torch._dynamo.config.disable = is_disabled
    with contextlib.suppress(AttributeError):  # Before torch 2.6, what is compiled already stays so.
        torch.compiler.set_stance("force_eager" if is_disabled else "default")


def _skip_emptying() -> None:
    """The allocator still empties its cache by itself before it runs out of memory."""
    original = torch.cuda.empty_cache

    @functools.wraps(original)
    def empty_cache() -> None:
        global cache_emptyings
        cache_emptyings += 1
        is_torchs_own = sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")
        if state.value("empty_cache") == "off" and not is_torchs_own:
            state.took_effect("empty_cache")
        else:
            original()

    torch.cuda.empty_cache = torch.cuda.memory.empty_cache = empty_cache
