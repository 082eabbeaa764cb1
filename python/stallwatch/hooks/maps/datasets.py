"""Hugging Face datasets: each `map` and `filter`. The functions are hooked in place, so fingerprints stay the same."""

from __future__ import annotations

import _thread
import sys

from .. import stages
from ..ownership import find_jobs_line, list_packages_called
from ..patching import patch
from ..records import DATASETS, DISABLED, HIT, IN_MEMORY, NO_FILE, ROW, TRL, UNHASHABLE
from . import Map

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Thread(_thread._local):
    map: Map | None = None  # A forked worker inherits it.
    has_worked = False


_open = _Thread()


def install(module: Any) -> None:
    dataset = module.Dataset
    patch(dataset, "map", _mapping, _mapped)
    patch(dataset, "_map_single", _working)
    patch(module, "iflatmap_unordered", _waiting)
    patch(module.hf_tqdm, "update", _advancing)
    patch(sys.modules["datasets.fingerprint"], "generate_random_fingerprint", _failing_to_hash)
    patch(sys.modules["multiprocess.process"].BaseProcess, "_bootstrap", _starting_process)


def _name_function(function: Any) -> tuple[str, str]:
    """Returns the kind of call, and the name of the job's function."""
    if stages.name_of(function).endswith("get_indices_from_mask_function"):
        return "filter", stages.name_of(function.args[0])
    return "map", "identity" if function is None else stages.name_of(function)


def _mapping(dataset: Any, function: Any = None, *_args: Any, **keywords: Any) -> tuple[Map, int] | None:
    if _open.map is not None:
        return None
    _open.has_worked = False
    kind, name = _name_function(function)
    frame = sys._getframe()
    library = TRL if "trl" in list_packages_called(frame) else DATASETS
    own = _open.map = Map(f"{kind}({name})", name, find_jobs_line(frame), ROW, library)
    reads_cache = keywords.get("load_from_cache_file")
    if reads_cache is False or (reads_cache is None and not sys.modules["datasets.fingerprint"]._CACHING_ENABLED):
        own.cache = DISABLED
    elif keywords.get("keep_in_memory") or not (keywords.get("cache_file_name") or dataset.cache_files):
        own.cache = IN_MEMORY
    else:
        own.cache = NO_FILE
    rows = dataset.num_rows
    if type(workers := keywords.get("num_proc")) is int and workers > 1:
        own.workers = max(min(workers, rows), 1)
    else:
        own.work_here()
    return own, rows


def _mapped(state: tuple[Map, int], _result: Any, error: BaseException | None) -> None:
    own, rows = state
    _open.map = None
    if error is None and own.done == 0 and rows > 0:
        own.cache, own.done = own.cache if _open.has_worked else HIT, rows
    own.finish()


def _failing_to_hash(*_args: Any, **_keywords: Any) -> None:
    if _open.map is not None and _open.map.cache == NO_FILE:
        _open.map.cache = UNHASHABLE


def _advancing(_bar: Any, n: Any = 1) -> None:
    # Only the bar of `map` itself is moved from these functions. It is the second before datasets 4.
    if (own := _open.map) is not None and sys._getframe(1).f_code.co_name in ("check_if_shard_done", "map"):
        own.advance_to(own.done + n)


def _waiting(*_args: Any, **_keywords: Any) -> None:
    _open.has_worked = True
    if _open.map is not None:
        _open.map.wait_for_workers()


def _starting_process(*_args: Any, **_keywords: Any) -> None:
    """The pool's manager and its idle workers are no stages."""
    if _open.map is not None:
        stages.assist(_open.map.function, muted=True)


def _working(*_args: Any, function: Any = None, **_keywords: Any) -> None:
    _open.has_worked = True
    if sys._getframe(1).f_code.co_name == "_write_generator_to_queue":
        stages.become(_open.map.function if _open.map is not None else _name_function(function)[1])
