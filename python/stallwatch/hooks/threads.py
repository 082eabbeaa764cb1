"""Hooks threading: each thread is a stage, and a join is a wait."""

from __future__ import annotations

import sys

from . import stages
from .notes import note_import
from .ownership import JOB, owner_of
from .patching import JOIN, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(threading: Any) -> None:
    plain_run = threading.Thread.run
    starters: dict[int, tuple[str | None, bool]] = {}

    def starting(thread: Any) -> None:
        starters[id(thread)] = (stages.current.stage, owner_of(sys._getframe().f_back) != JOB)

    def running(thread: Any) -> bool:
        starter, is_a_librarys = starters.pop(id(thread), (None, False))
        stages.enter(thread, plain_run, starter, thread._daemonic, is_a_librarys)
        return True

    patch(threading.Thread, "start", starting)
    patch(threading.Thread, "_bootstrap_inner", running, lambda *_: stages.finish())
    patch(threading.Thread, "join", waits_for=JOIN, blocks=True)
    patch(threading, "_shutdown", waits_for=JOIN, blocks=True)


def install_for_gevent(_threading: Any) -> None:
    """gevent imports this module as it replaces threads by greenlets."""
    note_import("green_threads")
