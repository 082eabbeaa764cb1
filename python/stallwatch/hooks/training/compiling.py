"""torch.compile: the time that it takes, and keeping our hooks out of its way."""

from __future__ import annotations

import sys

from ... import _native
from ..patching import patch, wrap
from . import steps
from .state import loop
from .vocabulary import COMPILE, RECOMPILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(dynamo: Any) -> None:
    # Not its list of callbacks, which torch.compiler.reset() empties.
    handler = type(dynamo.callback_handler)
    patch(handler, "run_start_callbacks", _starting)
    patch(handler, "run_end_callbacks", _ending)


def _make_way() -> None:
    """Before the first compile. Until then the hooks are cheaper."""
    loop.has_compiled = True
    loop.plain_until = 0
    _native.shield_from_compiler(sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame)
    for handle in steps.step_hooks:
        hooks = handle.hooks_dict_ref()
        if handle.id in hooks:
            hooks[handle.id] = _as_empty_function(hooks[handle.id])


def _as_empty_function(callback: Any) -> Any:
    """The compiler traces an optimizer's hooks. This one calls back when it is run, and is empty when it is traced."""

    def hook(*_args: Any) -> None:
        pass

    # Coverage tools pass over code with a name in angle brackets.
    hook.__code__ = hook.__code__.replace(co_filename="<stallwatch>")
    sys.modules["torch._dynamo"].eval_frame.skip_code(hook.__code__)
    _native.put_inside(wrap(hook, callback))
    return hook


def _starting(_handler: Any, event: Any = None) -> None:
    if not loop.has_compiled:
        _make_way()
    loop.is_compiling = True
    _native.set_compiling(True)
    _native.set_compiler_looking(True)
    # Its id is FRAME/ATTEMPT.
    attempt = str(getattr(event, "compile_id", "")).rpartition("/")[2]
    _native.enter(RECOMPILE if attempt.isdecimal() and int(attempt) > 0 else COMPILE)


def _ending(*_: Any) -> None:
    loop.is_compiling = False
    _native.set_compiling(False)
    _native.set_compiler_looking(False)
    _native.leave(RECOMPILE)
    _native.leave(COMPILE)
