"""Finds the loops of a function in its bytecode, since its source may be gone or edited by now."""

from __future__ import annotations

import dis
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_MOST_CACHED = 4096


class Loop:
    """Offsets count bytes, as a frame's `f_lasti` does, and both ends belong to the loop."""

    def __init__(self, first: int, last: int, body: int | None = None) -> None:
        self.first = first
        self.last = last
        self.body = first if body is None else body  # what lies before this fetches the next item
        self.first_line = self.last_line = 0
        self.variable: str | None = None  # of a for loop, if nothing else in the loop assigns it
        self.is_variable_global = False

    def holds(self, offset: int) -> bool:
        return self.first <= offset <= self.last


class Layout:
    def __init__(self, code: CodeType) -> None:
        self.code = code  # held, so that no other code takes its id
        bytecode = dis.Bytecode(code)
        instructions = list(bytecode)
        # From 3.12 exception handlers come last, and jump back without being loops.
        entries = getattr(bytecode, "exception_entries", ()) if sys.version_info >= (3, 12) else ()
        self.handlers: int = min((entry.target for entry in entries), default=len(code.co_code))
        self.loops = _find_loops([each for each in instructions if each.offset < self.handlers])  # outermost first
        for loop in self.loops:
            _name_variable(loop, instructions)
            spans = [(loop.first, loop.last + 1), *_handlers_of(loop, entries, self.handlers, len(code.co_code))]
            lines = [
                line
                for start, end, line in code.co_lines()
                if line is not None and any(start < stop and end > begin for begin, stop in spans)
            ]
            loop.first_line, loop.last_line = min(lines, default=0), max(lines, default=0)

    def loops_around(self, offset: int, line: int) -> list[Loop]:
        if offset >= self.handlers:
            return [loop for loop in self.loops if loop.first_line <= line <= loop.last_line]
        return [loop for loop in self.loops if loop.holds(offset)]


_layouts: dict[int, Layout] = {}


def layout_of(code: CodeType) -> Layout:
    if (layout := _layouts.get(id(code))) is None:
        if len(_layouts) >= _MOST_CACHED:
            _layouts.clear()
        layout = _layouts[id(code)] = Layout(code)
    return layout


def _find_loops(instructions: list[dis.Instruction]) -> list[Loop]:
    by_start: dict[int, Loop] = {}
    start = 0  # of the instruction, with the prefixes that extend its argument
    for each, following in zip(instructions, [*instructions[1:], None], strict=False):
        if each.opname == "FOR_ITER" and following is not None:
            by_start[start] = Loop(start, each.argval - 1, following.offset)
        # An await resumes by a jump that allows no interrupt.
        elif "JUMP" in each.opname and "NO_INTERRUPT" not in each.opname and each.argval <= each.offset:
            loop = by_start.setdefault(each.argval, Loop(each.argval, each.offset))
            loop.last = max(loop.last, each.offset + 1)
        if each.opname != "EXTENDED_ARG" and following is not None:
            start = following.offset
    loops: list[Loop] = []
    for loop in sorted(by_start.values(), key=lambda each: each.first):
        # A while loop repeats its test at the end, so `continue` and the end jump to different places.
        if outer := next((each for each in loops if loop.first <= each.last < loop.last), None):
            outer.last = loop.last
        else:
            loops.append(loop)
    return loops


def _name_variable(loop: Loop, instructions: list[dis.Instruction]) -> None:
    kinds = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
    stores = [each for each in instructions if loop.holds(each.offset) and each.opname.startswith(kinds)]
    if loop.body == loop.first or not stores:
        return
    # From 3.13 one instruction may name two variables, and it stores the first.
    names = [each.argval[0] if type(each.argval) is tuple else each.argval for each in stores]
    if names.count(names[0]) == 1:
        loop.variable, loop.is_variable_global = names[0], stores[0].opname in kinds[2:]


def _handlers_of(loop: Loop, entries: Any, handlers: int, end: int) -> list[tuple[int, int]]:
    """The spans of the exception handlers that guard nothing outside the loop."""
    targets = sorted({entry.target for entry in entries})
    spans = []
    for target, following in zip(targets, [*targets[1:], end], strict=False):
        guarded = [entry for entry in entries if entry.target == target and entry.start < handlers]
        if guarded and all(loop.holds(entry.start) and entry.start > loop.first for entry in guarded):
            spans.append((target, following))
    return spans
