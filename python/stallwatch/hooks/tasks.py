"""Code shared by all pools: each function is a stage, with one channel for its tasks and one for its results.

python/native/pools.cpp does the work for each task.
"""

from __future__ import annotations

import os
from functools import partial
from posix import getpid
from types import MethodType, SimpleNamespace

from .. import _native
from . import stages
from .notes import note_limit
from .ownership import is_housekeeping
from .patching import guard, patch, wrap
from .process_queues import shared_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A stage, and the channels of its tasks and of its results.
    Lane = tuple[str, _native.Channel, _native.Channel]

# These standard functions run one of the job's.
_RUNNERS = {
    ("multiprocessing.pool", "mapstar"): _native.Runner.of_pool_chunk,
    ("multiprocessing.pool", "starmapstar"): _native.Runner.of_pool_chunk,
    ("concurrent.futures.process", "_process_chunk"): _native.Runner.of_executor_chunk,
    (None, "Context.run"): _native.Runner.in_context,
}
_MOST_LANES = 1000

_lanes: dict[tuple[int, str], Lane] = {}  # The key is the submitting process and the stage.
_is_installed = False


def install() -> None:
    global _is_installed
    if not _is_installed:
        _is_installed = True
        _begin_process()
        os.register_at_fork(after_in_child=guard(_begin_process))


def _begin_process() -> None:
    _native.watch_tasks(_classify, stages.current, partial, MethodType, getpid())


def _classify(function: Any, owner_pid: int) -> Lane | int | None:
    module, name = (stages.peek(function, attribute) for attribute in ("__module__", "__qualname__"))
    if type(name) is str and (runner := _RUNNERS.get((module if type(module) is str else None, name))):
        return runner
    # asyncio looks up addresses in its executor.
    if is_housekeeping(module) or (type(module) is str and module in ("socket", "_socket")):
        return None
    stage = stages.name_of(function)
    if (owner_pid, stage) not in _lanes and len(_lanes) >= _MOST_LANES:
        stage = "other"
        note_limit(f"functions given to pools past the first {_MOST_LANES:,} count as 'other'")
    tasks, results = (
        _native.Channel(None, 0, shared_key(f"{stage} {way} {owner_pid}")) for way in ("tasks", "results")
    )
    return _lanes.setdefault((owner_pid, stage), (stage, tasks, results))


def follow_chunks(runner: Any) -> None:
    """Reports each item of a chunk as progress, for the hang rule."""
    if _native.watches_progress():
        _native.watch_chunks(runner, guard(lambda function: wrap(function, after=_native.pool_item_finished)))


def follow_worker(worker: Any) -> None:
    """Gives a pool's worker proxies for its two queues, which see each task arrive and its result leave."""
    install()
    tasks, results, *rest = worker._args
    is_process = hasattr(tasks, "_reader")
    _native.work_for(worker._parent_pid if is_process else getpid())
    for queue in (tasks, results):
        _native.ignore_queue(queue)
    # A task ends before its result is sent, since a pool may kill its workers as soon as it has their last result.
    if is_process:
        patch(results._writer, "send_bytes", _native.end_task)  # Pickling the result is still the task's work.
    # A subclass may have a queue that sends in another way.
    callbacks = (None, _native.end_task) if is_process else (_native.end_task, None)
    worker._args = (
        _queue_proxy(tasks, get=wrap(tasks.get, after=_native.receive_task)),
        _queue_proxy(results, put=wrap(results.put, *callbacks)),
        *rest,
    )


def _queue_proxy(queue: Any, **method: Any) -> SimpleNamespace:
    """The proxy keeps the pipes, because a worker closes the ends that it does not use."""
    ends = {name: getattr(queue, name) for name in ("_reader", "_writer") if hasattr(queue, name)}
    return SimpleNamespace(**ends, **method)
