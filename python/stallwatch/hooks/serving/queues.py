"""Records an asyncio.Queue as a channel between two coroutines, with each item's waiting and service time.

python/native/async_queues.cpp counts every item, and calls this module for as many as it can afford to time.
"""

from __future__ import annotations

import collections
import sys
import weakref

from ... import _native
from ..._native import Happening
from ..notes import note_limit
from ..ownership import JOB, outside_the_queue, owner_of
from ..patching import guard
from .requests import current_request
from .vocabulary import QUEUE_BUSY, QUEUE_SERVICE, QUEUE_WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_OFFERED, _ASKED, _PUT, _GOT = Happening.offered, Happening.asked, Happening.put, Happening.got

_MOST_NAMES = 200
_MOST_STAMPS = 100_000
_MOST_IN_A_BATCH = 1024
_GATHERING_NS = 1_000_000

# A server may create a queue for each request, so queues with the same ends share one channel.
_channels: dict[tuple[str, int], _native.Channel] = {}


def install(queues: Any) -> None:
    _native.watch_async_queue(queues.Queue, guard(_Timer), guard(_Timer.on_event))


class _Timer:
    def __init__(self, queue: Any) -> None:
        self.producer = self.consumer = self.name = ""
        self.is_the_jobs = False
        self.channel: _native.Channel | None = None
        self.keeps_order = type(queue)._get is sys.modules["asyncio.queues"].Queue._get
        self.stamps: collections.deque[tuple[int, Any]] = collections.deque(maxlen=_MOST_STAMPS)
        # Maps each task to the code location where it asked for its first item, and the times of its gets since.
        self.in_service: Any = weakref.WeakKeyDictionary()

    def on_event(self, queue: Any, event: int, has_skipped: bool) -> _native.Channel | bool | None:
        """Returns the channel once both ends are known, or False if both are in a library's code."""
        if has_skipped:
            self.stamps.clear()
            self.in_service.clear()
        if event == _GOT:
            self._got(queue)
        elif event == _ASKED:
            # get() itself calls get_nowait(), which must not count twice.
            frame = sys._getframe().f_back
            if frame is not None and outside_the_queue(frame) is frame:
                self.consumer = self.consumer or self._name_end(frame)
                self._end_service((frame.f_code, frame.f_lasti))
        else:
            if not self.producer and (frame := outside_the_queue(sys._getframe().f_back)):
                self.producer = self._name_end(frame)
            if event == _PUT and self.keeps_order:
                self.stamps.append((_native.now(), current_request.get(None)))
        if self.channel is None and self.producer and self.consumer:
            if not self.is_the_jobs:
                return False
            self._open_channel(queue)
        return self.channel

    def _name_end(self, frame: FrameType) -> str:
        # The server's queues are its own, even where it is the application.
        is_the_servers = str(frame.f_globals.get("__name__")).startswith("uvicorn.")
        self.is_the_jobs = self.is_the_jobs or (not is_the_servers and owner_of(frame) == JOB)
        return frame.f_code.co_name

    def _open_channel(self, queue: Any) -> None:
        key = (f"{self.producer}->{self.consumer}", queue._maxsize if type(queue._maxsize) is int else 0)
        if key not in _channels and len(_channels) >= _MOST_NAMES:
            key = ("other->other", 0)
            note_limit(f"asyncio queues past the first {_MOST_NAMES} pairs of coroutines count as 'other'")
        self.name = key[0]
        self.channel = _channels.get(key) or _channels.setdefault(key, _native.Channel(*key, 0))

    def _end_service(self, place: object) -> None:
        """Items are in service until their task asks for more. Asking at once from elsewhere means it is batching."""
        if (task := _current_task()) is None:
            return
        first_place, taken = self.in_service.get(task, (None, ()))
        if taken:
            now = _native.now()
            if place != first_place and now - taken[-1] < _GATHERING_NS and len(taken) < _MOST_IN_A_BATCH:
                return
            for began in taken:
                _native.timing(QUEUE_SERVICE + self.name, now - began)
            _native.timing(QUEUE_BUSY + self.name, now - taken[-1])
        self.in_service[task] = (place, [])

    def _got(self, queue: Any) -> None:
        if self.channel is None:
            return
        now, items = _native.now(), getattr(queue, "_queue", None)
        depth = len(items) if type(items) is collections.deque else -1
        if len(self.stamps) > depth and self.stamps:  # Otherwise the item was put before timing began.
            put_at, request = self.stamps.popleft()
            is_own = request is not None and not request.is_over and request is current_request.get(None)
            if not is_own:  # A request that drains its own queue is being served, not waiting.
                _native.timing(QUEUE_WAITING + self.name, now - put_at)
                if request is not None:
                    request.add_wait_since(put_at)
        if (task := _current_task()) and (held := self.in_service.get(task)):
            held[1].append(now)


def _current_task() -> Any:
    loop = sys.modules["asyncio.events"]._get_running_loop()
    return loop and sys.modules["asyncio.tasks"].current_task(loop)
