"""Times what JAX traces and compiles, and says why a function was compiled again."""

from __future__ import annotations

import _thread
import sys

from ... import _native
from ..notes import note_setting
from ..ownership import find_jobs_line, list_packages_called
from ..patching import patch
from ..records import COMPILE, FIRST, NEW_FUNCTION, SHAPE, STRUCTURE, TYPE, UNKNOWN, VALUE
from . import trees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # For each leaf of the arguments, this has its shape, its type, and its value if it is no array.
    Signature = dict[str, tuple[str, str, str]]

_CONTROL_FLOW = ("scan", "while", "cond")


class _Thread(_thread._local):
    def __init__(self) -> None:
        self.spans: list[tuple[int, int]] = []  # These have ended since the last compile was reported.
        self.has_compiled = False


_pending = _Thread()
_signatures: dict[str, Signature] = {}
_details: dict[tuple[str, int], str] = {}
_operations: set[tuple[str, str]] = set()


def install(_jax: Any) -> None:
    patch(sys.modules["jax._src.monitoring"], "record_event_duration_secs", _timed)


def _timed(event: str, duration: float, *_args: Any, fun_name: Any = "", **_keywords: Any) -> None:
    if not event.startswith("/jax/core/compile/"):
        return
    end = _native.now()
    begin, spans = end - round(1e9 * duration), _pending.spans
    while spans and spans[-1][1] > begin:  # A function's trace holds those of the functions that it calls.
        begin = min(begin, spans.pop()[0])
    spans.append((begin, end))
    is_compiled = event.endswith("backend_compile_duration")
    _pending.has_compiled |= is_compiled
    if not _native.mark_jit_call() and is_compiled:
        # Outside jit, each operation is compiled for each shape that it meets.
        name = str(fun_name).removeprefix("jit").strip("_()") or "an operation"
        key = (name, find_jobs_line(sys._getframe()))
        _report(
            *key,
            FIRST if key not in _operations else UNKNOWN if name in _CONTROL_FLOW else SHAPE,
            "",
            sum(last - first for first, last in spans),
        )
        _operations.add(key)
        # What makes a batch was compiled before the first step, and a sum of losses subtracts nothing.
        if _native.position() == 1 and (name == "subtract" or "optax" in list_packages_called(sys._getframe())):
            _native.note_update_outside_jit()
            note_setting("update_outside_jit", True)


def _report(name: str, place: str, reason: int, detail: str, time: int) -> None:
    _pending.spans, _pending.has_compiled = [], False
    note_setting("compiler", "jax")
    _native.count_as_compile(time, reason != FIRST)
    # Each distinct text takes one of the run's names, so the first of its kind stands for the rest.
    _native.send_fields(COMPILE, time // 1000, reason, name, _details.setdefault((name, reason), detail), place)


def report_call(
    name: str, names: list[str], leaves: list[tuple[trees.Path, Any]], is_new_object: bool, time: int
) -> None:
    """Call it once a jitted function has returned. `names` are those of its arguments.

    All of the call's `time` counts, since it only launches the compiled program.
    """
    if not _pending.has_compiled:
        _pending.spans.clear()
        return
    signature = {".".join((names[path[0]], *map(str, path[1:]))): _describe(leaf) for path, leaf in leaves if path}
    before, _signatures[name] = _signatures.get(name), signature
    reason, detail = (FIRST, "") if before is None else _compare(before, signature)
    if is_new_object and reason in (VALUE, UNKNOWN):
        reason, detail = NEW_FUNCTION, ""
    _report(name, find_jobs_line(sys._getframe()), reason, detail, time)


def _describe(leaf: Any) -> tuple[str, str, str]:
    if trees.is_array(leaf):
        return str(tuple(leaf.shape)), str(leaf.dtype) + (" (weak)" if getattr(leaf, "weak_type", False) else ""), ""
    # The text of a string may be private, and a hash of it tells a change as well.
    value = repr(leaf) if type(leaf) in (int, float, bool) else f"#{hash(leaf) & 0xFFFF}" if type(leaf) is str else ""
    return "", type(leaf).__name__, value[:40]


def _compare(before: Signature, now: Signature) -> tuple[int, str]:
    if before.keys() != now.keys():
        return STRUCTURE, ""
    for part, reason in enumerate((SHAPE, TYPE, VALUE)):
        for path, own in now.items():
            if own[part] != before[path][part]:
                return reason, f"{path[-60:]} from {before[path][part] or 'a scalar'} to {own[part] or 'a scalar'}"
    return UNKNOWN, ""
