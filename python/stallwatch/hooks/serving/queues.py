"""asyncio.Queue: a channel between two coroutines, with each item's waiting and service."""

from __future__ import annotations

import _weakref
import collections
import sys
import time

from ... import _native
from ..notes import note_limit
from ..patching import patch
from .requests import current_request
from .vocabulary import QUEUE_BUSY, QUEUE_SERVICE, QUEUE_WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_MOST_NAMES = 200
_MOST_STAMPS = 100_000
_MOST_IN_A_BATCH = 1024
_GATHERING_NS = 1_000_000

# A server may make a queue for each request. Those with the same ends are one channel.
_channels: dict[tuple[str, int], _native.Channel] = {}
_queues: dict[int, _Queue] = {}


class _Queue:
    def __init__(self, queue: Any) -> None:
        identity = id(queue)
        self.alive = _weakref.ref(queue, lambda _, known=_queues: known.pop(identity, None))  # type: ignore[misc]
        self.producer = self.consumer = self.name = ""
        self.channel: _native.Channel | None = None
        self.unreported_puts = 0
        self.keeps_order = type(queue)._get is sys.modules["asyncio.queues"].Queue._get
        self.stamps: collections.deque[tuple[int, Any]] = collections.deque(maxlen=_MOST_STAMPS)
        # For each task: the place where it asked for its first item, and when it got each since.
        self.in_hand: Any = sys.modules["weakref"].WeakKeyDictionary()
        _queues[identity] = self

    def report_puts(self, queue: Any) -> None:
        if self.channel is None:
            if not (self.producer and self.consumer):
                return
            capacity = queue._maxsize if type(queue._maxsize) is int else 0
            key = (f"{self.producer}->{self.consumer}", capacity)
            if key not in _channels and len(_channels) >= _MOST_NAMES:
                key = ("other->other", 0)
                note_limit(f"asyncio queues past the first {_MOST_NAMES} pairs of coroutines count as 'other'")
            self.name = key[0]
            self.channel = _channels.get(key) or _channels.setdefault(key, _native.Channel(*key, 0))
        if self.unreported_puts:
            self.channel.put(self.unreported_puts, _depth(queue))
            self.unreported_puts = 0


def install(queues: Any) -> None:
    patch(queues.Queue, "put", _offering)
    patch(queues.Queue, "put_nowait", _offering, _put)
    patch(queues.Queue, "get", _asking)
    patch(queues.Queue, "get_nowait", _asking, _got)


def _depth(queue: Any) -> int:
    items = vars(queue).get("_queue")
    return len(items) if type(items) in (collections.deque, list) else -1


def _caller() -> FrameType | None:
    """Of the patched function, unless that is the queue itself, or the server with a queue of its own."""
    frame = sys._getframe(1).f_back
    is_inside = frame is None or str(frame.f_globals.get("__name__")).startswith(("asyncio.queues", "uvicorn."))
    return None if is_inside else frame


def _current_task() -> Any:
    asyncio = sys.modules["asyncio"]
    loop = asyncio._get_running_loop()
    return loop and asyncio.current_task(loop)


def _offering(queue: Any, /, *_args: Any, **_keywords: Any) -> tuple[Any, _Queue]:
    known = _queues.get(id(queue)) or _Queue(queue)
    if not known.producer and (frame := _caller()):
        known.producer = frame.f_code.co_name
    return queue, known


def _put(token: tuple[Any, _Queue], _result: None, error: BaseException | None) -> None:
    queue, known = token
    if error is None:
        known.unreported_puts += 1
        known.report_puts(queue)
        if known.keeps_order:
            known.stamps.append((time.monotonic_ns(), current_request.get(None)))


def _asking(queue: Any, /, *_args: Any, **_keywords: Any) -> tuple[Any, _Queue]:
    known = _queues.get(id(queue)) or _Queue(queue)
    if frame := _caller():
        known.consumer = known.consumer or frame.f_code.co_name
        known.report_puts(queue)
        if task := _current_task():
            _end_service(known, task, (frame.f_code, frame.f_lasti))
    return queue, known


def _end_service(known: _Queue, task: Any, place: object) -> None:
    """Items are served until their task comes back for more. One that asks at once, elsewhere, gathers a batch."""
    first_place, taken = known.in_hand.get(task, (None, ()))
    now = time.monotonic_ns()
    if taken:
        if place != first_place and now - taken[-1] < _GATHERING_NS and len(taken) < _MOST_IN_A_BATCH:
            return
        for began in taken:
            _native.timing(QUEUE_SERVICE + known.name, now - began)
        _native.timing(QUEUE_BUSY + known.name, now - taken[-1])
    known.in_hand[task] = (place, [])


def _got(token: tuple[Any, _Queue], _item: Any, error: BaseException | None) -> None:
    queue, known = token
    if error is not None or known.channel is None:
        return
    now, depth = time.monotonic_ns(), _depth(queue)
    known.channel.get(1, depth)
    if len(known.stamps) > depth and known.stamps:  # else it went in before those whose time is known
        put_at, request = known.stamps.popleft()
        is_own = request is not None and not request.is_over and request is current_request.get(None)
        if not is_own:  # a request that drains its own queue is being served
            _native.timing(QUEUE_WAITING + known.name, now - put_at)
            if request is not None:
                request.add_wait_since(put_at)
    if (task := _current_task()) and (held := known.in_hand.get(task)):
        held[1].append(now)
