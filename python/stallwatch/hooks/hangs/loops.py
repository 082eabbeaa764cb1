"""Tells the recorder which loops advance, so that it can see from outside whether a stalled thread is still in one.

A *site* is the whole stack at which a thread advanced. When a site recurs, the innermost loop around it and
around every site since has iterated. So has an outer for loop whose variable has changed meanwhile.
"""

from __future__ import annotations

import _thread
import os
import sys

from ... import _native
from ..bytecode import Loop, loops_around
from ..patching import guard
from .vocabulary import BAR, BATCH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    Stack = tuple[tuple[int, int], ...]  # This holds each frame's code id and offset, outermost first.
    Loops = list[tuple[int, Loop]]  # Each loop is paired with its frame's depth, outermost first.

# These modules' loops dispatch unrelated work, so one iteration says nothing about the next.
_DISPATCHERS = frozenset((*sys.stdlib_module_names, "anyio", "joblib", "loky", "multiprocess", "torch", "tqdm"))
# These modules' loops only call hooks.
_HOOK_CALLERS = ("torch.optim.", __name__.partition(".")[0] + ".")
_GENERATOR = 0x20
_MOST_SITES = 128
_REPEAT_AFTER = 32  # A loop is declared again this often, in case a record was dropped.


class _Site:
    def __init__(self, stack: Stack, frames: list[FrameType]) -> None:
        self.stack = stack
        self.loops = [
            (depth, loop)
            for depth, frame in enumerate(frames)
            if not _module_of(frame).startswith(_HOOK_CALLERS)
            for loop in loops_around(frame.f_code, frame.f_lasti)
        ]
        self.variables: list[int | None] = []  # This holds the id of each loop's variable at the latest visit.
        self.declared: dict[tuple[int, int], int] = {}

    def shares(self, depth: int, loop: Loop, other: Stack) -> bool:
        own = self.stack
        if len(other) <= depth or other[depth][0] != own[depth][0] or other[:depth] != own[:depth]:
            return False
        return other[depth] == own[depth] or loop.holds(other[depth][1])

    def is_fetching_for(self, depth: int, loop: Loop) -> bool:
        return self.stack[depth][1] in loop.fetch

    def declare(self, frame: FrameType, depth: int, loop: Loop) -> None:
        times = self.declared[depth, loop.size] = self.declared.get((depth, loop.size), -1) + 1
        if times % _REPEAT_AFTER == 0 and _module_of(frame).partition(".")[0] not in _DISPATCHERS:
            for span in loop.spans:
                offsets = (span.start, span.stop, loop.fetch.start, loop.fetch.stop, loop.size)
                _native.declare_loop(frame, *(offset // 2 for offset in offsets), loop.line)


class _Visited(_thread._local):
    def __init__(self) -> None:
        self.sites: dict[Stack, _Site] = {}  # The most recently visited site comes last.


_visited = _Visited()


def install() -> None:
    _native.watch_progress(guard(_advanced))
    os.register_at_fork(after_in_child=guard(lambda: _visited.sites.clear()))


def install_for_api(package: Any) -> None:
    """Hooks the job's own copy of this package, which has a separate native extension."""
    if watch := getattr(package._native, "watch_progress", None):
        watch(guard(_advanced))


def _advanced(what: int) -> None:
    frames = []
    frame = sys._getframe().f_back
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    frames.reverse()
    stack = tuple([(id(frame.f_code), frame.f_lasti) for frame in frames])
    sites = _visited.sites
    site = sites.get(stack) or _Site(stack, frames)
    before, site.variables = site.variables, [_variable_of(loop, frames[depth]) for depth, loop in site.loops]
    if stack in sites:
        between = []
        for other, visited in reversed(sites.items()):
            if visited is site:
                break
            between.append(other)
        changed = [None if None in ids else ids[0] != ids[1] for ids in zip(before, site.variables, strict=True)]
        for depth, loop in _iterated_loops(site, frames, between, changed, is_an_iterator=what in (BAR, BATCH)):
            site.declare(frames[depth], depth, loop)
        del sites[stack]
    elif len(sites) == _MOST_SITES:
        del sites[next(iter(sites))]
    sites[stack] = site


def _module_of(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def _variable_of(loop: Loop, frame: FrameType) -> int | None:
    if loop.variable is None:
        return None
    if loop.is_variable_global:
        return id(frame.f_globals[loop.variable]) if loop.variable in frame.f_globals else None
    return _native.variable_id(frame, loop.variable)


def _iterated_loops(
    site: _Site, frames: list[FrameType], between: list[Stack], changed: list[bool | None], is_an_iterator: bool
) -> Loops:
    def is_generator(depth: int) -> bool:
        return bool(frames[depth].f_code.co_flags & _GENERATOR)

    loops = site.loops
    found = [each for each, has_changed in zip(loops, changed, strict=True) if has_changed]
    places = reversed(range(len(loops)))
    place = next((each for each in places if all(site.shares(*loops[each], other) for other in between)), -1)
    # One built-in call may be doing the looping, as in list(tqdm(rows)).
    if is_an_iterator and (
        place < 0
        or (not changed[place] and not site.is_fetching_for(*loops[place]) and not is_generator(loops[place][0]))
    ):
        call = range(frames[-1].f_lasti, frames[-1].f_lasti + 2)
        return [*found, (len(frames) - 1, Loop([call], call, frames[-1].f_lineno or 0))]
    while place >= 0:
        found.append(loops[place])
        # A generator's loop iterates together with the loop that consumes it.
        depth = consumer = loops[place][0]
        while consumer > 0 and is_generator(consumer):
            consumer -= 1
        places = reversed(range(place if consumer < depth else 0))
        place = next((each for each in places if loops[each][0] == consumer and site.is_fetching_for(*loops[each])), -1)
    return found
