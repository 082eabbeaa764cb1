"""Hooks multiprocessing.Pool and ThreadPool on the side that submits the work."""

from __future__ import annotations

import weakref
from functools import partial

from .. import _native
from . import stages, tasks
from .patching import FUTURE, PUT, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The name of the generator that each pool's latest imap was given, by the pool's id.
_generators: dict[int, str | None] = {}


def install(pool: Any) -> None:
    tasks.install()
    for runner in (pool.mapstar, pool.starmapstar):
        tasks.follow_chunks(runner)
    for kind in (pool.Pool, pool.ThreadPool):
        patch(kind, "_setup_queues", after=_follow_handler)
    for name in ("imap", "imap_unordered"):
        patch(pool.Pool, name, _note_generator)
    patch(pool.ApplyResult, "wait", waits_for=FUTURE)
    patch(pool.ApplyResult, "get", after=_native.collect_all)
    patch(pool.IMapIterator, "__next__", after=_native.collect_next, waits_for=FUTURE)


def _note_generator(pool: Any, /, func: Any = None, iterable: Any = None, *_args: Any, **_keywords: Any) -> None:
    """imap runs the job's generator in one of the pool's threads, which makes that thread a stage."""
    _generators[id(pool)] = iterable.__name__.strip("<>") if hasattr(type(iterable), "gi_frame") else None


def _follow_handler(pool: Any, _result: None, _error: BaseException | None) -> None:
    # A strong reference would keep a dropped pool from shutting down.
    identity, weak_pool = id(pool), weakref.ref(pool)
    owner = stages.current.stage
    _generators.pop(identity, None)

    def find_result(job: int) -> Any:
        alive = weak_pool()
        result = alive._cache.get(job) if alive is not None else None
        generator = _generators.get(identity) if hasattr(result, "next") else None
        if stages.current.stage != (generator or owner):
            stages.become(generator) if generator else stages.assist(owner, muted=True)
        return result

    patch(pool, "_quick_put", partial(_native.send_task, find_result), waits_for=PUT)
