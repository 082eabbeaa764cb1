"""joblib: each outermost call of a `Parallel`, which is also how scikit-learn runs its searches and ensembles."""

from __future__ import annotations

import _thread
import sys

from ... import _native
from .. import stages
from ..ownership import find_jobs_line, is_the_jobs, package_of
from ..patching import patch
from ..records import FIT, JOBLIB, SCIKIT_LEARN, TASK
from . import Map, pickling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNNAMED = "Parallel"
_FITTING = ("fit", "_parallel_build", "_log_reg_scoring_path")


class _Thread(_thread._local):
    is_inside = False  # It runs a task, or waits for some.


_thread_state = _Thread()
_calls: dict[int, Map] = {}  # The key is the id of the Parallel.


def install(module: Any) -> None:
    parallel = module.Parallel
    patch(parallel, "__call__", _calling, _called)
    patch(parallel, "_dispatch", _dispatching)
    patch(parallel, "_start", after=_started)
    patch(parallel, "print_progress", _advancing)
    patch(parallel, "_terminate_and_reset", _finish_generator)
    patch(module.BatchedCalls, "__call__", _working, _worked)
    patch(sys.modules["joblib.externals.loky.backend.queues"], "dumps", lambda *_, **__: _native.now(), _pickled)


def _name_task(function: Any) -> str:
    """scikit-learn wraps each function, to carry its configuration along."""
    is_wrapped = type(function).__name__ == "_FuncWrapper"
    return stages.name_of(function.function if is_wrapped else function)


def _find_entry(frame: Any) -> str | None:
    """Returns what has the `n_jobs`: the nearest scikit-learn estimator, or else the function that the job called."""
    entry = None
    while frame is not None and not is_the_jobs(frame.f_code.co_filename):
        code = frame.f_code
        if package_of(code.co_filename) == "sklearn" and code.co_name not in (
            "wrapper",
            "wrapped",
            "inner_f",
            "__call__",
        ):
            if code.co_varnames[:1] == ("self",):
                return type(frame.f_locals["self"]).__name__
            entry = code.co_name
        frame = frame.f_back
    return entry


def _calling(parallel: Any, *_args: Any, **_keywords: Any) -> Any:
    if _thread_state.is_inside or stages.current.stage in ("loader", "eval_loader"):
        return None
    frame = sys._getframe(1)
    entry = _find_entry(frame)
    _calls[id(parallel)] = Map(entry or _UNNAMED, "", find_jobs_line(frame), TASK, SCIKIT_LEARN if entry else JOBLIB)
    _thread_state.is_inside = True
    return parallel


def _called(parallel: Any, _result: Any, error: BaseException | None) -> None:
    _thread_state.is_inside = False
    # A generator of results goes on after this call, and its progress ends it.
    if error is not None or not stages.peek(parallel, "return_generator"):
        _finish(parallel)


def _finish(parallel: Any) -> None:
    if (own := _calls.pop(id(parallel), None)) is not None and own.function:
        own.done = parallel.n_completed_tasks
        own.finish()


def _learn_task(own: Map, function: Any, args: Any, keywords: Any) -> None:
    own.function = _name_task(function)
    own.name = f"Parallel({own.function})" if own.name == _UNNAMED else own.name
    own.unit = FIT if own.library == SCIKIT_LEARN and any(word in own.function for word in _FITTING) else TASK
    own.send_s = pickling.estimate_s((function, args, keywords))


def _dispatching(parallel: Any, batch: Any) -> None:
    if (own := _calls.get(id(parallel))) is not None and not own.function:
        own.workers = parallel._cached_effective_n_jobs
        own.uses_threads = bool(getattr(parallel._backend, "uses_threads", False))
        _learn_task(own, *batch.items[0])


def _started(parallel: Any, _result: None, _error: BaseException | None) -> None:
    if (own := _calls.get(id(parallel))) is not None and own.function and not parallel.return_generator:
        own.wait_for_workers()


def _advancing(parallel: Any) -> None:
    if (own := _calls.get(id(parallel))) is None:
        return
    if not own.function:
        # With no workers, only the loop that has just run the task knows it.
        task = sys._getframe(1).f_locals
        if "func" not in task:
            return
        _learn_task(own, task["func"], task["args"], task["kwargs"])
        if not parallel.return_generator:
            own.work_here()
    own.advance_to(parallel.n_completed_tasks)
    _finish_generator(parallel)


def _finish_generator(parallel: Any) -> None:
    if parallel.return_generator and not parallel._running:
        _finish(parallel)


def _working(batch: Any) -> str | None:
    if _thread_state.is_inside or not batch.items:
        return None
    _thread_state.is_inside = True
    stages.become(name := _name_task(batch.items[0][0]))
    return name


def _worked(name: str, _result: Any, _error: BaseException | None) -> None:
    """Between two tasks a worker only helps, so the time of its stage is that of the function."""
    _thread_state.is_inside = False
    _native.flush()
    stages.assist(name, muted=True)


def _pickled(began: int, _result: Any, _error: BaseException | None) -> None:
    _native.timing("pickling", _native.now() - began)
