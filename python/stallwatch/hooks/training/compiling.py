"""torch.compile: the time that it takes, and keeping our hooks out of its way."""

from __future__ import annotations

import functools
import sys

from ... import _native
from ..patching import disguise_all, guard, patch
from . import steps
from .state import loop
from .vocabulary import COMPILE, RECOMPILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_is_being_traced = sys.modules["torch"].compiler.is_dynamo_compiling
_disguises: dict[Any, Any] = {}


def install(dynamo: Any) -> None:
    # Not its list of callbacks, which torch.compiler.reset() empties.
    handler = type(dynamo.callback_handler)
    patch(handler, "run_start_callbacks", _starting)
    patch(handler, "run_end_callbacks", _ending)


def _make_way() -> None:
    """Before the first compile. Until then the hooks are cheaper, and in no traceback."""
    torch = sys.modules["torch"]
    loop.has_compiled = True
    loop.plain_until = 0
    _native.shield_from_compiler(torch._C._dynamo.eval_frame.set_eval_frame)
    disguise_all(_as_plain_function)
    for handle in steps.step_hooks:
        hooks = handle.hooks_dict_ref()
        if handle.id in hooks:
            hooks[handle.id] = _as_plain_function(guard(hooks[handle.id]), _do_nothing)


def _do_nothing(*_args: Any) -> None:
    pass


def _as_plain_function(wrapper: Any, original: Any) -> Any:
    """The compiler mistakes a Wrapper for a function, and may raise over it. This it traces as the original."""
    if wrapper not in _disguises:

        def hooked(*args: Any, **keywords: Any) -> Any:
            if _is_being_traced():
                return original(*args, **keywords)
            try:
                return wrapper(*args, **keywords)
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        # warnings and logging pass over a frame whose file has these words, and so name the same caller as before.
        hooked.__code__ = hooked.__code__.replace(co_filename=f"{__file__} (as importlib._bootstrap)")
        sys.modules["torch._dynamo"].eval_frame.skip_code(hooked.__code__)
        _disguises[wrapper] = functools.wraps(original)(hooked)
    return _disguises[wrapper]


def _starting(_handler: Any, event: Any = None) -> None:
    if not loop.has_compiled:
        _make_way()
    loop.is_compiling = True
    _native.set_compiling(True)
    # Its id is FRAME/ATTEMPT.
    attempt = str(getattr(event, "compile_id", "")).rpartition("/")[2]
    _native.enter(RECOMPILE if attempt.isdecimal() and int(attempt) > 0 else COMPILE)


def _ending(*_: Any) -> None:
    loop.is_compiling = False
    _native.set_compiling(False)
    _native.leave(RECOMPILE)
    _native.leave(COMPILE)
