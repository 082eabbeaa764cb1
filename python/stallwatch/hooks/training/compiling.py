"""torch.compile: the time that it takes, and keeping our hooks out of its way."""

from __future__ import annotations

import sys

from ... import _native
from ..patching import patch
from . import steps
from .state import loop
from .vocabulary import COMPILE, RECOMPILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def shield(dynamo: Any) -> None:
    _native.shield_from_compiler(sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame)
    for function in (steps.before_step, steps.after_step):
        dynamo.eval_frame.skip_code(function.__code__)


def install(dynamo: Any) -> None:
    # Not its list of callbacks, which torch.compiler.reset() empties.
    handler = type(dynamo.callback_handler)
    patch(handler, "run_start_callbacks", _starting)
    patch(handler, "run_end_callbacks", _ending)


def _starting(_handler: Any, event: Any = None) -> None:
    loop.is_compiling = True
    _native.ignore_models(True)
    # Its id is FRAME/ATTEMPT.
    attempt = str(getattr(event, "compile_id", "")).rpartition("/")[2]
    _native.enter(RECOMPILE if attempt.isdecimal() and int(attempt) > 0 else COMPILE)


def _ending(*_: Any) -> None:
    loop.is_compiling = False
    _native.ignore_models(False)
    _native.leave(RECOMPILE)
    _native.leave(COMPILE)
