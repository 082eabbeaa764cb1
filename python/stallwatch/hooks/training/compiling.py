"""torch.compile: the time that it takes, and keeping our hooks out of its way."""

from __future__ import annotations

import sys

from ... import _native
from ..notes import note_setting
from ..ownership import find_jobs_line
from ..patching import patch
from ..profiling import schedule
from ..records import COMPILE, FIRST, UNKNOWN
from . import steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# Code is known by its place in the source, since dynamo's own numbers begin again after torch.compiler.reset().
_compiled: set[tuple[str, int, str]] = set()
_was_repeat = False
_began = (0, "", "")  # This holds the time, function and line of the outermost frame's compile.
_under_way: list[str] = []  # It holds the kind of the outermost compile.


def install(dynamo: Any) -> None:
    frames = dynamo.convert_frame
    patch(frames, "_compile", _compiling_frame, _end)
    # A backward graph or a CUDA graph is compiled later, when it first runs. The class gets the patch, because
    # torch.compiler.reset() empties the list of callbacks.
    handler = type(dynamo.callback_handler)
    patch(handler, "run_start_callbacks", lambda *_: _begin("later", _was_repeat))
    patch(handler, "run_end_callbacks", lambda *_: _end("later"))
    for name in ("exceeds_recompile_limit", "exceeds_cache_size_limit"):
        if hasattr(frames, name):
            patch(frames, name, after=_checked_limit)


def _compiling_frame(code: CodeType, *_args: Any, **_keywords: Any) -> str | None:
    global _was_repeat, _began
    if not _compiled:
        _make_way()
    place = (code.co_filename, code.co_firstlineno, code.co_name)
    _was_repeat = place in _compiled
    _compiled.add(place)
    if not _under_way:
        _began = (_native.now(), code.co_name, find_jobs_line(sys._getframe()))
    return _begin("frame", _was_repeat)


def _checked_limit(_size: Any, result: Any, error: BaseException | None) -> None:
    """Past the limit, dynamo stops compiling the function, and runs it eagerly for each new kind of input."""
    if error is None and result[0]:
        note_setting("recompile_limit_hit", True)


def _begin(kind: str, is_repeat: bool) -> str | None:
    if _under_way:
        return None
    _under_way.append(kind)
    schedule.interrupt()
    _native.set_compiler_looking(True)
    _native.begin_compile(is_repeat)
    return kind


def _end(kind: str, *_outcome: Any) -> None:
    if _under_way == [kind]:
        _under_way.clear()
        _native.set_compiler_looking(False)
        _native.end_compile()
        if kind == "frame":
            began, name, place = _began
            _native.send_fields(
                COMPILE, (_native.now() - began) // 1000, UNKNOWN if _was_repeat else FIRST, name, "", place
            )


def _make_way() -> None:
    """Prepares the hooks for the first compile. Until then they are cheaper."""
    _native.shield_from_compiler(sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame)
    for handle, watch in zip(steps.update_hooks, (_native.run_before_update_in, _native.run_after_update_in)):  # noqa: B905
        hooks = handle.hooks_dict_ref()
        if handle.id in hooks:
            watch(empty := _make_empty_function())
            hooks[handle.id] = empty


def _make_empty_function() -> Any:
    """The compiler traces an optimizer's hooks, so ours goes inside a function that is empty when it is traced."""

    def hook(*_args: Any) -> None:
        pass

    # Coverage tools pass over code with a name in angle brackets.
    hook.__code__ = hook.__code__.replace(co_filename="<stallwatch>")
    sys.modules["torch._dynamo"].eval_frame.skip_code(hook.__code__)
    return hook
