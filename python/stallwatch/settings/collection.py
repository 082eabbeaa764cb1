"""`gc=off`: freezes the objects of the set-up, collects less often, and skips most of the job's own collections.

Collection is never disabled, so cycles are still freed and memory stays bounded.
"""

from __future__ import annotations

import functools
import gc
import sys
import time

from ..hooks.ownership import is_the_jobs
from . import state

_FIRST_THRESHOLD = 50_000
_TIME_FOR_EACH_COLLECTION = 100  # The job's own collections may take a hundredth of its time.

last_caller: str | None = None
_own_thresholds: tuple[int, int, int] | None = None
_collect_at: dict[str, float] = {}  # This says when each line of the job may next collect.


def install() -> None:
    if not state.may_be_wanted("gc"):
        return
    collect = gc.collect

    @functools.wraps(collect)
    def collect_rarely(generation: int = 2) -> int:
        global last_caller
        began, caller = time.perf_counter(), sys._getframe(1)
        place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        last_caller = place if is_the_jobs(caller.f_code.co_filename) else last_caller
        if state.value("gc") != "off":
            return collect(generation)
        if began < _collect_at.get(place, 0):
            return 0
        thaw()
        found = collect(generation)
        state.one_offs += 1
        _collect_at[place] = began + _TIME_FOR_EACH_COLLECTION * (time.perf_counter() - began)
        return found

    gc.collect = collect_rarely
    state.enforcers.append(_release)


def freeze() -> None:
    """Call it once the set-up is over."""
    global _own_thresholds
    if _own_thresholds is None and state.value("gc") == "off":
        _own_thresholds = first, *_ = gc.get_threshold()
        gc.freeze()
        gc.set_threshold(first and max(first, _FIRST_THRESHOLD))
        state.took_effect("gc")


def _release() -> None:
    if state.value("gc") != "off":
        thaw()


def thaw() -> None:
    """Lets the set-up's objects be collected again, as when the job moves on to another model."""
    global _own_thresholds
    if _own_thresholds is not None:
        gc.set_threshold(*_own_thresholds)
        gc.unfreeze()
        _own_thresholds = None
