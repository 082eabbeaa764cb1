"""Hooks queue.Queue, its subclasses and SimpleQueue. python/native/queues.cpp does the work for each item."""

from __future__ import annotations

from .. import _native
from .ownership import owner_of_queue_call
from .patching import JOIN, guard, patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(queue: Any) -> None:
    def follow_subclass(made: Any, _result: None, _error: BaseException | None) -> None:
        kind = type(made)
        if kind.put is not queue.Queue.put or kind.get is not queue.Queue.get:
            _native.watch_thread_queue(kind, [name for name in ("put", "get") if _moves_items(kind, name)], _describe)

    _native.watch_thread_queue(queue.Queue, ("put", "get", "full", "empty"), _describe)
    _native.watch_simple_queue(queue.SimpleQueue, _describe)
    patch(queue.Queue, "__init__", after=follow_subclass)
    patch(queue.Queue, "join", waits_for=JOIN)


def install_for_logging(logging: Any) -> None:
    _native.ignore_log_records(logging.LogRecord)


def _moves_items(kind: type, name: str) -> bool:
    """Returns whether a method moves items itself, instead of delegating to its base class."""
    method = getattr(kind, name)
    names = method.__code__.co_names if isinstance(method, type(_moves_items)) else ()
    return "notify" in names and "super" not in names


@guard
def _describe(queue: Any) -> tuple[int, int, int]:
    capacity = peek(queue, "maxsize")
    return owner_of_queue_call(), capacity if type(capacity) is int and abs(capacity) < 2**31 else 0, 0
