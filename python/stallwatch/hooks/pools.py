"""multiprocessing.Pool and ThreadPool, on the side that hands out the work."""

from __future__ import annotations

import _weakref

from . import stages, tasks
from .patching import FUTURE, PUT, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(pool: Any) -> None:
    for kind in (pool.Pool, pool.ThreadPool):
        patch(kind, "_setup_queues", after=_follow_handler)
    for name in ("imap", "imap_unordered"):
        patch(pool.Pool, name, _note_generator)
    patch(pool.ApplyResult, "wait", waits_for=FUTURE)
    patch(pool.ApplyResult, "get", after=_collected_all)
    for name in ("next", "__next__"):
        patch(pool.IMapIterator, name, after=_collected_next, waits_for=FUTURE)


def _note_generator(pool: Any, /, func: Any = None, iterable: Any = None, *_args: Any, **_keywords: Any) -> None:
    """imap runs the job's generator in a thread of the pool's, which makes that thread a stage."""
    pool._stallwatch = iterable.__name__.strip("<>") if hasattr(type(iterable), "gi_frame") else None


def _follow_handler(pool: Any, _result: None, _error: BaseException | None) -> None:
    weak_pool = _weakref.ref(pool)  # a pool shuts down when it is dropped
    owner = stages.current.stage

    def sending(task: Any) -> None:
        alive = weak_pool()
        result = alive._cache.get(task[0]) if alive is not None and task is not None else None
        if result is None:
            return
        generator = getattr(alive, "_stallwatch", None) if hasattr(result, "next") else None
        if stages.current.stage != (generator or owner):
            stages.become(generator) if generator else stages.assist(owner, muted=True)
        function, items = tasks.unpack(*task[2:4])
        lane = tasks.lane_of(function)
        owed = vars(result).setdefault("_stallwatch", _Owed(lane, is_chunked=function is not task[2]))
        owed.items += items
        lane.tasks.put(items)

    patch(pool, "_quick_put", sending, waits_for=PUT)


class _Owed:
    def __init__(self, lane: tasks.Lane, is_chunked: bool) -> None:
        self.lane = lane
        self.is_chunked = is_chunked
        self.items = 0


def _collected_all(result: Any, _value: Any, _error: BaseException | None) -> None:
    if result.ready() and (owed := vars(result).pop("_stallwatch", None)):
        owed.lane.results.get(owed.items)


def _collected_next(iterator: Any, value: Any, error: BaseException | None) -> None:
    if error is None and (owed := vars(iterator).get("_stallwatch")):
        owed.lane.results.get(len(value) if owed.is_chunked else 1)
