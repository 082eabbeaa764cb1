"""Hooks concurrent.futures: a submit is recorded as a put, and taking a result as a get."""

from __future__ import annotations

from .. import _native
from . import tasks
from .patching import FUTURE, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(base: Any) -> None:
    patch(base.Future, "result", after=_native.collect_all, waits_for=FUTURE)
    patch(base.Future, "exception", waits_for=FUTURE)
    patch(base._Waiter, "__init__", after=lambda waiter, *_: _native.mark_condition_of_futures(waiter.event._cond))


def install_for_threads(thread: Any) -> None:
    tasks.install()
    patch(thread._WorkItem, "__init__", _native.submit_task)
    patch(thread._WorkItem, "run", _native.run_task, _native.end_task)


def install_for_processes(process: Any) -> None:
    tasks.install()
    tasks.follow_chunks(process._process_chunk)
    patch(process._WorkItem, "__init__", _native.submit_task)
