"""Optional instrumentation, which does nothing unless the job is recorded, and an API for recording and reports."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsFloat

from . import _native
from ._span import span

if TYPE_CHECKING:
    from . import memory, models
    from ._command import Error
    from ._recording import Run, record
    from .models import Model
    from .reports import Report, report

__all__ = [
    "Error",
    "Model",
    "QueueProbe",
    "Report",
    "Run",
    "log",
    "memory",
    "models",
    "record",
    "recording",
    "report",
    "span",
    "stage",
    "step",
]

# These are imported on first use, so that a job that only marks spans does not pay for them.
_LAZY_EXPORTS = {
    "Error": "_command",
    "Model": "models",
    "Run": "_recording",
    "record": "_recording",
    "Report": "reports",
    "report": "reports",
}


def __getattr__(name: str) -> Any:
    if name in ("memory", "models"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY_EXPORTS[name]}"), name)


def recording() -> bool:
    """Returns whether this process is being recorded."""
    return _native.recording()


def stage(name: str) -> None:
    """Makes this thread a replica of the named stage, instead of the stage named after its function."""
    _native.stage(name)


def log(*, step: int | None = None, **metrics: SupportsFloat) -> None:
    """Records a value for each metric, at `step` or else at the number of steps so far."""
    if not _native.recording():
        return
    for name, value in metrics.items():
        # A call that succeeds outside `run` must not raise under it.
        try:
            _native.metric(name, float(value), -1 if step is None else int(step))
        except (TypeError, ValueError, OverflowError, RuntimeError):
            _native.note(3, f"the metric {name!a}: its value or step is not a number".encode())


def step(items: int = 0) -> None:
    """Marks the end of a step that handled `items` samples. A PyTorch loop does not need this."""
    _native.step(items)


class QueueProbe:
    """Records the puts and gets of your own queue. The standard library's queues are recorded automatically."""

    def __init__(self, capacity: int | None = None, name: str | None = None) -> None:
        self._channel = _native.Channel(name, capacity or 0, 0)

    def put(self, depth_after: int | None = None, count: int = 1) -> None:
        self._channel.put(count, -1 if depth_after is None else depth_after)

    def get(self, depth_after: int | None = None, count: int = 1) -> None:
        self._channel.get(count, -1 if depth_after is None else depth_after)

    def waiting_for_room(self) -> contextlib.AbstractContextManager[None]:
        return self._waiting(is_put=True)

    def waiting_for_item(self) -> contextlib.AbstractContextManager[None]:
        return self._waiting(is_put=False)

    @contextlib.contextmanager
    def _waiting(self, is_put: bool) -> Iterator[None]:
        began = self._channel.wait_begin(is_put)
        try:
            yield
        finally:
            if began:
                self._channel.wait_end()


def load_ipython_extension(shell: Any) -> None:
    from . import _notebook

    _notebook.register(shell)


if _shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
    load_ipython_extension(_shell)
