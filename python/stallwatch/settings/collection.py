"""`gc=off`: freezes the objects of the set-up, collects less often, and skips most of the job's own collections.

Collection is never disabled, so cycles are still freed and memory stays bounded.
"""

from __future__ import annotations

import functools
import gc
import time

from . import state

_FIRST_THRESHOLD = 50_000
_TIME_FOR_EACH_COLLECTION = 100  # The job's own collections may take a hundredth of its time.

_own_thresholds: tuple[int, int, int] | None = None
_collect_at = 0.0


def install() -> None:
    if not state.may_be_wanted("gc"):
        return
    collect = gc.collect

    @functools.wraps(collect)
    def collect_rarely(generation: int = 2) -> int:
        global _collect_at
        began = time.perf_counter()
        if _own_thresholds is not None and began < _collect_at:
            return 0
        found = collect(generation)
        if _own_thresholds is not None:
            _collect_at = began + _TIME_FOR_EACH_COLLECTION * (time.perf_counter() - began)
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
    global _own_thresholds
    if _own_thresholds is not None and state.value("gc") != "off":
        gc.set_threshold(*_own_thresholds)
        gc.unfreeze()
        _own_thresholds = None
