"""Optional marks for a job that runs under `stallwatch run`. Outside it they do nothing."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, SupportsFloat, TypeVar, cast

from . import _native

__all__ = ["QueueProbe", "log", "recording", "span", "stage", "step"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class span(_native.Span):
    """Times a block, as `with span("tokenize"):`, or each call of a function, as `@span("tokenize")`."""

    __slots__ = ()

    def __call__(self, function: _Function) -> _Function:
        def timed(*args: Any, **keywords: Any) -> Any:
            with self:
                return function(*args, **keywords)

        async def timed_coroutine(*args: Any, **keywords: Any) -> Any:
            with self:
                return await function(*args, **keywords)

        wrapper = timed_coroutine if inspect.iscoroutinefunction(function) else timed
        return cast("_Function", functools.wraps(function)(wrapper))


def recording() -> bool:
    """Whether this process is being recorded."""
    return _native.recording()


def stage(name: str) -> None:
    """Makes this thread a replica of the stage, in place of the one that its function names."""
    _native.stage(name)


def log(*, step: int | None = None, **metrics: SupportsFloat) -> None:
    """Records a value for each metric, at `step` or else at the number of steps so far."""
    if not _native.recording():
        return
    for name, value in metrics.items():
        # What passes unwatched must not raise under `run`.
        try:
            _native.metric(name, float(value), -1 if step is None else int(step))
        except (TypeError, ValueError, OverflowError, RuntimeError):
            _native.note(3, f"the metric {name!a}: its value or step is not a number".encode())


def step(items: int = 0) -> None:
    """Marks the end of one step, which handled `items` samples."""
    _native.step(items)


class QueueProbe:
    """Reports the puts and gets of a queue of your own. The standard library's need none."""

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
