"""concurrent.futures: a submit is a put, and taking a result is a get."""

from __future__ import annotations

from .. import _native
from . import stages, tasks
from .patching import FUTURE, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(base: Any) -> None:
    def collected(future: Any, _result: Any, _error: BaseException | None) -> None:
        if future._state == base.FINISHED and (owed := vars(future).pop("_stallwatch", None)):
            lane, items = owed
            lane.results.get(items)

    def label_waiter(waiter: Any, _result: None, _error: BaseException | None) -> None:
        patch(waiter.event, "wait", waits_for=FUTURE)

    patch(base.Future, "result", after=collected, waits_for=FUTURE)
    patch(base.Future, "exception", waits_for=FUTURE)
    patch(base._Waiter, "__init__", after=label_waiter)


def install_for_threads(thread: Any) -> None:
    def made(executor: Any, _result: None, error: BaseException | None) -> None:
        if error is None:
            _native.mark_pool_queue(executor._work_queue)

    def running(item: Any, *_args: Any) -> tasks.Lane | None:
        lane: tasks.Lane | None = vars(item.future).get("_stallwatch", (None,))[0]
        if lane is None:
            return None
        if item.future.cancelled():
            lane.tasks.get()
            return None
        lane.begin(1)
        return lane

    patch(thread.ThreadPoolExecutor, "__init__", after=made)
    patch(thread._WorkItem, "__init__", _submitted)
    patch(thread._WorkItem, "run", running, lambda lane, *_: lane.end(1))


def install_for_processes(process: Any) -> None:
    patch(process._WorkItem, "__init__", _submitted)


def _submitted(_item: Any, future: Any, *task: Any) -> None:
    function, items = tasks.unpack(*(task[0] if len(task) == 1 else task)[:2])  # one tuple from Python 3.14
    if stages.is_chore(stages.peek(stages.unwrap(function), "__module__")):
        return
    lane = tasks.lane_of(function)
    future._stallwatch = (lane, items)
    lane.tasks.put(items)
