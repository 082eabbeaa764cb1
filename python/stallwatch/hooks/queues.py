"""queue: Queue, its subclasses and SimpleQueue. python/native/queue_side.cpp does the work for each item."""

from __future__ import annotations

import _weakref

from .. import _native
from .patching import JOIN, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(queue: Any) -> None:
    condition = queue.threading.Condition
    side = type("Condition", (condition,), {"__module__": "threading", "__slots__": ()})
    _native.equip_queue_side(side, condition.notify, condition.wait, condition.__exit__, (queue.Empty, queue.Full))

    def follow(made: Any, _result: None, error: BaseException | None) -> None:
        own = vars(made)
        if error is not None or type(own.get("not_empty")) is not condition:
            return
        capacity = own.get("maxsize")
        channel = _native.Channel(None, capacity if type(capacity) is int and capacity < 2**31 else 0, 0)
        # A subclass may keep its items elsewhere; the recorder then counts them.
        weak = _weakref.ref(made) if type(own.get("queue")) in (queue.deque, list) else None
        for each in (made.not_empty, made.not_full):
            each._stallwatch = (channel, each is made.not_full, weak, each._waiters, each._lock.__exit__)
            each.__class__ = side

    patch(queue.Queue, "__init__", after=follow)
    patch(queue.Queue, "join", waits_for=JOIN)
    patch(queue.Queue, "empty", after=lambda asked, is_empty, _: _note_poll(asked, is_empty, is_put=False))
    patch(queue.Queue, "full", after=lambda asked, is_full, _: _note_poll(asked, is_full, is_put=True))
    _native.watch_simple_queue(queue.SimpleQueue)


def _note_poll(queue: Any, must_wait: object, is_put: bool) -> None:
    state = getattr(vars(queue).get("not_empty"), "_stallwatch", None) if must_wait is True else None
    if state is not None and _native.is_heard():
        state[0].miss(is_put)
