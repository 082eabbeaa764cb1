"""One use of torch's profiler. It goes below `torch.profiler`, which sets flags that the job can see."""

from __future__ import annotations

import os
import sys
from posix import putenv, unsetenv

from ... import _native
from .module_names import ModuleNames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# src/import/torch_trace.cpp looks for these two.
_STEP_EDGE = "stallwatch::step"
_MODULE = "nn.Module: "
_FIRST_CUDA_TO_DETACH = (12, 6)

has_captured_graphs = False


def _call_with_variable(name: str, value: str | None, function: Callable[[], Any]) -> Any:
    """The job's own value has priority, and `os.environ` never shows ours."""
    if value is None or name in os.environ:
        return function()
    putenv(name, value)
    try:
        return function()
    finally:
        unsetenv(name)


class Kineto:
    """Every method must be called on the thread that made it, except the two for modules."""

    def __init__(self) -> None:
        torch = self._torch = sys.modules["torch"]
        self.has_gpu = bool(torch.cuda.is_initialized())
        options = torch.autograd.profiler.profile(
            use_device="cuda" if self.has_gpu else None, use_kineto=True, record_shapes=True
        )
        self._arguments = (options.config(), options.kineto_activities)
        self._names = ModuleNames()
        self._open: dict[int, Any] = {}
        self.is_recording = self.is_muted = self.was_taken_over = False
        self._wait_for_gpu()
        _native.yield_cupti()  # CUPTI has room for one tracer.
        # Kineto reads this once, as it starts, and would otherwise announce each stage on stderr.
        _call_with_variable("KINETO_LOG_LEVEL", "6", lambda: torch._C._autograd._prepare_profiler(*self._arguments))

    def record(self) -> None:
        self._wait_for_gpu()
        self._torch._C._autograd._enable_profiler(*self._arguments)
        self.is_recording = True
        self.mark_step_edge()

    def mark_step_edge(self) -> None:
        with self._torch._C._profiler._RecordFunctionFast(_STEP_EDGE):
            pass

    def begin_module(self, module: Any) -> Any:
        annotation = self._torch._C._profiler._RecordFunctionFast(_MODULE + self._names.label_of(module))
        annotation.__enter__()
        self._open[id(annotation)] = annotation
        return annotation

    def end_module(self, annotation: Any) -> None:
        if self._open.pop(id(annotation), None) is not None:
            annotation.__exit__(None, None, None)

    def stop(self, path: bytes | None, goes_on: bool) -> None:
        """Writes the trace to the path, or discards it. `goes_on` says that the job's loop is still running."""
        if not self.is_recording:
            self.record()  # A profiler that is only prepared cannot be stopped.
        self.is_recording = False
        if self.is_muted:
            self._torch._C._autograd._enable_record_function(True)
        # An annotation that ended later would write to the memory of a profile that is gone.
        for annotation in reversed(list(self._open.values())):
            self.end_module(annotation)
        try:
            if path is not None:
                self._wait_for_gpu()
            # Another thread's profiler has ended Kineto's one trace, and torch would crash without one to stop.
            if self.was_taken_over:
                self._torch._C._autograd._prepare_profiler(*self._arguments)
        finally:
            detaches = "1" if goes_on and self._may_detach() else None
            result = _call_with_variable("TEARDOWN_CUPTI", detaches, self._torch._C._autograd._disable_profiler)
        if path is not None:
            result.save(os.fsdecode(path))

    def mute(self) -> None:
        """Records no more operators. A forked worker would otherwise add to the recording for as long as it lives."""
        self.is_muted = True
        self._torch._C._autograd._enable_record_function(False)

    def _may_detach(self) -> bool:
        """Attached, CUPTI slows every launch. Kineto detaches it in the job's next CUDA call."""
        version = tuple(map(int, (self._torch.version.cuda or "0").split(".")[:2]))
        return self.has_gpu and version >= _FIRST_CUDA_TO_DETACH and not has_captured_graphs

    def _wait_for_gpu(self) -> None:
        if self.has_gpu:
            self._torch._C._cuda_synchronize()
