"""`num_proc` and `n_jobs`: give workers to each outermost map whose function can run in several processes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..hooks.notes import note_limit
from ..hooks.ownership import is_library
from ..hooks.stages import name_of
from . import state
from .side_effects import find_side_effect

_FEWEST_ROWS_EACH = 4
_CHECKED_ROWS = 8
_TIMED_ROWS = 32
_SHORTEST_OF_A_LIBRARY_S = 4.0  # Sending a tokenizer to the workers takes a second or two.
_DEPENDS_ON_SPLIT = "its result depends on how the rows are split among workers"

# A trial sets these, to get each outermost call before it is made.
see_map: Callable[[Any, dict[str, Any]], None] | None = None
see_tasks: Callable[[Any, Iterator[Any]], Iterator[Any]] | None = None

_thread = threading.local()


def _is_inside() -> bool:
    return bool(getattr(_thread, "is_inside", False))


@contextlib.contextmanager
def _inside() -> Iterator[None]:
    _thread.is_inside = True
    try:
        yield
    finally:
        _thread.is_inside = False


def _is_allowed(name: str, obstacle: str | None) -> bool:
    if obstacle is None:
        state.took_effect(name)
    else:
        note_limit(f"{name} was not given to one call, because {obstacle}")
    return obstacle is None


def _or_unchecked(find: Callable[..., str | None]) -> Callable[..., str | None]:
    def find_safely(*args: Any) -> str | None:
        try:
            return find(*args)
        except Exception as error:
            return f"it could not be checked ({state.describe(error)})"

    return find_safely


def _call_on(dataset: Any, options: dict[str, Any], rows: int | list[int]) -> Any:
    given, columns = dataset[rows], options.get("input_columns")
    columns = [columns] if isinstance(columns, str) else columns
    inputs = [given] if columns is None else [given[each] for each in columns]
    indices = [rows] if options.get("with_indices") else []
    return options["function"](*inputs, *indices, **(options.get("fn_kwargs") or {}))


def _estimate_s(dataset: Any, options: dict[str, Any]) -> float:
    rows = list(range(0, len(dataset), -(-len(dataset) // _TIMED_ROWS)))
    for _ in range(2):  # The first time may pay for an import.
        began = time.perf_counter()
        for each in [rows] if options.get("batched") else rows:
            _call_on(dataset, options, each)
    return (time.perf_counter() - began) * len(dataset) / len(rows)


def _treats_rows_alone(dataset: Any, options: dict[str, Any]) -> bool:
    """Workers cut the rows into other batches. This calls a batched function on a few rows, together and alone."""

    def call(start: int, stop: int) -> dict[str, list[Any]]:
        result = _call_on(dataset, options, list(range(start, stop)))
        pairs = () if result is None else (result.to_pydict() if hasattr(result, "to_pydict") else result).items()
        return {name: [each.tolist() if hasattr(each, "tolist") else each for each in values] for name, values in pairs}

    rows = min(len(dataset), _CHECKED_ROWS)
    whole, alone = call(0, rows), [call(at, at + 1) for at in range(rows)]
    return all([[each] for each in values] == [row[name] for row in alone] for name, values in whole.items())


@_or_unchecked
def find_obstacle_to_map(dataset: Any, options: dict[str, Any]) -> str | None:
    function = options.get("function")
    is_a_filter = name_of(function).endswith("get_indices_from_mask_function")
    if (options.get("with_rank") and not is_a_filter) or options.get("drop_last_batch"):
        return _DEPENDS_ON_SPLIT
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return "a forked worker cannot use the GPU"
    if sys.modules["multiprocess"].current_process().daemon or sys.modules["multiprocessing"].current_process().daemon:
        return "a daemon process cannot have workers"
    if effect := find_side_effect(function, False, (options.get("fn_kwargs") or {}).values()):
        return effect
    if function is None or is_a_filter:
        return None
    is_a_librarys = hasattr(function, "__code__") and is_library(function.__code__.co_filename)
    if is_a_librarys and _estimate_s(dataset, options) < _SHORTEST_OF_A_LIBRARY_S:
        return f"{name_of(function)} is a library's, and too quick to pay for starting workers"
    return _DEPENDS_ON_SPLIT if options.get("batched") and not _treats_rows_alone(dataset, options) else None


@_or_unchecked
def find_obstacle_to_task(task: Any) -> str | None:
    try:
        sys.modules["joblib.externals.loky.backend.reduction"].dumps(task)
    except Exception as error:
        return f"its tasks cannot be pickled ({state.describe(error)})"
    return find_side_effect(getattr(task[0], "function", task[0]), True, (*task[1], *task[2].values()))


def install_for_datasets(module: Any) -> None:
    original = module.Dataset.map
    signature = inspect.signature(original)

    @functools.wraps(original)
    def map_with_workers(dataset: Any, *args: Any, **keywords: Any) -> Any:
        if _is_inside():
            return original(dataset, *args, **keywords)
        options = dict(signature.bind(dataset, *args, **keywords).arguments)
        del options["self"]
        if see_map is not None:
            see_map(dataset, options)
        workers = int(state.value("num_proc") or 0)
        if workers and len(dataset) >= _FEWEST_ROWS_EACH * workers:
            obstacle = find_obstacle_to_map(dataset, options) if workers != (options.get("num_proc") or 1) else None
            if _is_allowed("num_proc", obstacle):
                options["num_proc"] = workers if workers > 1 else None
        with _inside():
            return original(dataset, options.pop("function", None), **options)

    if state.may_be_wanted("num_proc"):
        module.Dataset.map = map_with_workers


def install_for_joblib(module: Any) -> None:
    make, call = module.Parallel.__init__, module.Parallel.__call__

    @functools.wraps(make)
    def make_with_workers(parallel: Any, *args: Any, **keywords: Any) -> None:
        make(parallel, *args, **keywords)
        if _is_inside() or parallel._backend.nesting_level or not hasattr(parallel, "_lock"):
            return
        parallel._stallwatch_own = (parallel.n_jobs, args, keywords)
        parallel.n_jobs = int(state.value("n_jobs") or parallel.n_jobs)

    @functools.wraps(call)
    def call_if_safe(parallel: Any, iterable: Any) -> Any:
        if _is_inside() or not hasattr(parallel, "_stallwatch_own"):
            return call(parallel, iterable)
        own = parallel._stallwatch_own[0]
        if see_tasks is not None:
            iterable = see_tasks(parallel, iter(iterable))
        if parallel.n_jobs != own:
            first = list(itertools.islice(tasks := iter(iterable), 1))
            iterable = itertools.chain(first, tasks)
            obstacle = find_obstacle_to_task(first[0]) if first and parallel.n_jobs > 1 else None
            parallel.n_jobs = parallel.n_jobs if _is_allowed("n_jobs", obstacle) else own
        with _inside():
            return call(parallel, iterable)

    if state.may_be_wanted("n_jobs"):
        module.Parallel.__init__, module.Parallel.__call__ = make_with_workers, call_if_safe
