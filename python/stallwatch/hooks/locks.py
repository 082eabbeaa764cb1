"""Contended locks, and the conditions, events, semaphores and barriers that are built on them."""

from __future__ import annotations

import _thread

from .. import _native
from .patching import CONDITION, LOCK, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(threading: Any) -> None:
    _native.watch_lock(_thread.LockType)
    _native.watch_reentrant_lock(_thread.RLock)
    patch(threading.Condition, "wait", waits_for=CONDITION)
    for name in ("acquire", "__enter__"):
        patch(threading.Semaphore, name, waits_for=LOCK)
    patch(threading.Barrier, "wait", _arriving, lambda *_: _native.span_end("barrier"))


def _arriving(*_args: Any, **_keywords: Any) -> bool:
    _native.span_begin("barrier")
    return True


def install_for_processes(synchronize: Any) -> None:
    _native.watch_semaphore(synchronize._multiprocessing.SemLock)
    patch(synchronize.Condition, "wait", waits_for=CONDITION)
