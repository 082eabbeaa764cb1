"""tqdm: each bar is a loop, named after the line that made it, whether or not it is shown."""

from __future__ import annotations

import functools
import sys
import weakref

from .. import _native
from .patching import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_DEEPEST = 32


class Bar:
    def __init__(self, bar: Any) -> None:
        # It is a built-in, so that a compiled function that drops the bar has no frame of ours to compile.
        self.forget = functools.partial(open_bars.pop, id(bar))
        self._bar = weakref.ref(bar, self.forget)
        self._callers: list[tuple[CodeType, int]] = []
        self.name = ""
        frame: Any = sys._getframe(2)
        while frame is not None and len(self._callers) < _DEEPEST:
            if self._callers or (frame.f_globals.get("__package__") != "tqdm" and frame.f_code.co_name != "__init__"):
                self.name = self.name or f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}"
                self._callers.append((frame.f_code, frame.f_lasti))
            frame = None if frame.f_code.co_name == "<module>" else frame.f_back
        self.first = _whole(getattr(bar, "n", 0))
        self.planned = _whole(getattr(bar, "total", 0))
        self.is_iterated = False
        self.counter = _native.IterationCounter(self.name, self.planned - self.first)
        self.mark: tuple[int, int, bool] | None = None  # training/plan.py keeps it.
        self._is_the_whole_job: bool | None = None

    def done(self) -> int:
        return self.first + self.counter.done if self.is_iterated else _whole(getattr(self._bar(), "n", 0))

    def is_the_whole_job(self) -> bool:
        """Returns False for one that was made inside a loop, as a bar for each epoch is."""
        if self._is_the_whole_job is None:
            self._is_the_whole_job = not any(_is_in_a_loop(*caller) for caller in self._callers)
        return self._is_the_whole_job


open_bars: dict[int, Bar] = {}


def _whole(number: Any) -> int:
    return int(number) if isinstance(number, (int, float)) and 0 < number < 2**63 else 0


def _is_in_a_loop(code: CodeType, offset: int) -> bool:
    from .bytecode import loops_around

    return bool(loops_around(code, offset))


def install(std: Any) -> None:
    patch(std.tqdm, "__init__", after=_made)
    patch(std.tqdm, "__iter__", after=_iterating)
    # A loop may call update() millions of times a second, so only the hang rule hooks that.
    if _native.watches_progress():
        patch(std.tqdm, "update", _native.bar_updated)
    patch(std.tqdm, "refresh", lambda bar, *_, **__: _catch_up(open_bars.get(id(bar))))
    patch(std.tqdm, "close", lambda bar: _catch_up(open_bars.pop(id(bar), None)))


def _made(bar: Any, _result: None, error: BaseException | None) -> None:
    counts_bytes = getattr(bar, "unit", "") in ("B", "iB", "b")
    if error is None and not counts_bytes and _native.is_heard():
        open_bars[id(bar)] = Bar(bar)
        _native.review_next_step()


def _iterating(bar: Any, generator: Any, error: BaseException | None) -> _native.IterationCounter | None:
    known = open_bars.get(id(bar))
    if error is not None or known is None:
        return None
    known.is_iterated = True
    counter = _native.IterationCounter(known.name, known.planned - known.first, generator)
    # It is held weakly, so that a loop that is left early still closes its bar at once.
    known.counter = weakref.proxy(counter, known.forget)
    return counter


def _catch_up(bar: Bar | None) -> None:
    if bar is not None and not bar.is_iterated:
        bar.counter.advance(bar.done() - bar.first - bar.counter.done)
