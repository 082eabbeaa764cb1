"""What all pools share: work is a stage named after its function, with a channel in and a channel out."""

from __future__ import annotations

import os

from .. import _native
from . import process_queues, stages
from .notes import note_limit
from .patching import GET, PUT, patch, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_LANES = 1000
_lanes: dict[tuple[int, str], Lane] = {}


class Lane:
    """The way of one function's items through the pools of one process."""

    def __init__(self, owner_pid: int, stage: str) -> None:
        self.stage = stage
        self.tasks = _native.Channel(None, 0, process_queues.shared_key(f"{stage} tasks {owner_pid}"))
        self.results = _native.Channel(None, 0, process_queues.shared_key(f"{stage} results {owner_pid}"))

    def begin(self, items: int) -> None:
        stages.current.stage = self.stage
        _native.task_begin(self.stage, items)
        self.tasks.get(items)

    def end(self, items: int) -> None:
        self.results.put(items)
        _native.task_end()


def lane_of(function: Any, owner_pid: int = 0) -> Lane:
    key = (owner_pid or os.getpid(), stages.name_of(function))
    if key not in _lanes and len(_lanes) >= _MOST_LANES:
        key = (key[0], "other")
        note_limit(f"functions given to pools past the first {_MOST_LANES:,} count as 'other'")
    return _lanes.get(key) or _lanes.setdefault(key, Lane(*key))


def unpack(function: Any, args: Any) -> tuple[Any, int]:
    """The job's function and the count of items, for a task that may be a chunk of a map."""
    if stages.peek(function, "__module__") == "multiprocessing.pool" and function.__name__.endswith("mapstar"):
        return args[0][0], len(args[0][1])
    is_chunk = stages.peek(stages.peek(function, "func"), "__name__") == "_process_chunk"
    return function, len(args[0]) if is_chunk else 1


def follow_worker(worker: Any) -> None:
    """Gives a pool's worker stand-ins for its two queues, which see each task come and its result go."""
    tasks, results, *rest = worker._args
    is_process = hasattr(tasks, "_reader")
    owner_pid = worker._parent_pid if is_process else os.getpid()
    for queue in (tasks, results):
        process_queues.ignore(queue) if is_process else _native.mark_pool_queue(queue)
    running: list[tuple[Lane, int]] = []

    def received(_token: Any, task: Any, _error: BaseException | None) -> None:
        if task is not None:
            function, items = unpack(*(task[2:4] if isinstance(task, tuple) else (task.fn, task.args)))
            running[:] = [(lane_of(function, owner_pid), items)]
            running[0][0].begin(items)

    def sending(*_args: Any, **_keywords: Any) -> None:
        """Not afterwards: a pool may kill its workers as soon as it has their last result."""
        if running:
            lane, items = running.pop()
            lane.end(items)

    if is_process:
        patch(results._writer, "send_bytes", sending)  # pickling the result is still the task's work
    # A subclass may have a queue that sends in another way.
    callbacks = (None, sending) if is_process else (sending, None)
    worker._args = (
        _StandIn(tasks, get=wrap(tasks.get, after=received, waits_for=GET)),
        _StandIn(results, put=wrap(results.put, *callbacks, waits_for=PUT)),
        *rest,
    )


class _StandIn:
    def __init__(self, queue: Any, **methods: Any) -> None:
        vars(self).update(methods, _queue=queue)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)
