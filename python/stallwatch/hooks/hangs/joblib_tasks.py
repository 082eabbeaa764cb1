"""Reports when joblib's tasks are submitted, begun and finished, since the pool hooks do not see its workers."""

from __future__ import annotations

from ... import _native
from ..patching import patch
from .vocabulary import TASK_BEGAN, TASK_ENDED, TASKS_SUBMITTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORK = "joblib.Parallel"


def install(parallel: Any) -> None:
    if not _native.watches_progress():
        return

    def beginning(_calls: Any) -> bool:
        _native.advance(TASK_BEGAN, _WORK)
        return True

    patch(parallel.Parallel, "__call__", lambda *_, **__: _native.advance(TASKS_SUBMITTED, _WORK))
    patch(parallel.BatchedCalls, "__call__", beginning, lambda *_: _native.advance(TASK_ENDED, _WORK))
