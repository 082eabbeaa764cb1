"""Hooks contended locks, and the conditions, events, semaphores and barriers that are built on them."""

from __future__ import annotations

import _thread

from .. import _native
from .patching import LOCK, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(threading: Any) -> None:
    _native.watch_lock(_thread.LockType)
    _native.watch_reentrant_lock(_thread.RLock)
    _native.watch_condition(threading.Condition)
    patch(threading.Semaphore, "acquire", waits_for=LOCK)
    patch(threading.Barrier, "wait", _arriving, lambda *_: _native.span_end("barrier"))


def _arriving(*_args: Any, **_keywords: Any) -> bool:
    _native.span_begin("barrier")
    return True


def install_for_processes(synchronize: Any) -> None:
    _native.watch_semaphore(synchronize._multiprocessing.SemLock)
    _native.watch_condition(synchronize.Condition)
