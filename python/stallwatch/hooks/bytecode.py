"""Finds the loops of a function in its bytecode, since its source may be gone or edited by now.

The compiler moves exception handlers away and copies a function's last lines to each `break`, so a loop is not a range
of offsets. It is the set of instructions from which it can iterate again, plus the endless loops inside it.
"""

from __future__ import annotations

import dis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Set
    from types import CodeType

    Graph = list[list[int]]  # This lists each instruction's neighbours by index.

_MOST_CACHED = 4096
_EXITS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_LOCAL_STORES, _GLOBAL_STORES = ("STORE_FAST", "STORE_DEREF"), ("STORE_NAME", "STORE_GLOBAL")


class Loop:
    """One loop of a function. Offsets count bytes, as a frame's `f_lasti` does."""

    def __init__(self, spans: list[range], fetch: range, line: int) -> None:
        self.spans = spans
        self.size = sum(map(len, spans))
        self.fetch = fetch  # These instructions fetch a for loop's next item. A while loop has none.
        self.line = line
        self.variable: str | None = None  # This is a for loop's variable, if nothing else in the loop assigns it.
        self.is_variable_global = False

    def holds(self, offset: int) -> bool:
        return any(offset in span for span in self.spans)


# Each entry keeps its code object alive, so that no other can reuse that id.
_cache: dict[int, tuple[CodeType, list[Loop]]] = {}


def loops_around(code: CodeType, offset: int) -> list[Loop]:
    """Returns the loops that contain an offset, outermost first."""
    if (entry := _cache.get(id(code))) is None:
        if len(_cache) >= _MOST_CACHED:
            _cache.clear()
        entry = _cache[id(code)] = (code, _Flow(code).find_loops())
    return [loop for loop in entry[1] if loop.holds(offset)]


def _reach(graph: Graph, starts: Iterable[int], barrier: Set[int] = frozenset()) -> set[int]:
    found = {each for each in starts if each not in barrier}
    pending = list(found)
    while pending:
        for each in graph[pending.pop()]:
            if each not in found and each not in barrier:
                found.add(each)
                pending.append(each)
    return found


class _Flow:
    """The control flow between a function's instructions."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.instructions = list(bytecode)
        self.offsets = [*(each.offset for each in self.instructions), len(code.co_code)]
        index = {offset: number for number, offset in enumerate(self.offsets)}
        lines = {offset: line or 0 for start, end, line in code.co_lines() for offset in range(start, end, 2)}
        self.lines = [lines.get(offset, 0) for offset in self.offsets]
        count = len(self.instructions)
        self.exits = {number for number in range(count) if self._is_an_exit(number)}
        self.after: Graph = [[] for _ in range(count)]
        self.before: Graph = [[] for _ in range(count)]
        for number, each in enumerate(self.instructions):
            if number not in self.exits and each.opname not in _ALWAYS_JUMP and number + 1 < count:
                self.after[number].append(number + 1)
            if each.opcode in _JUMPS:
                self.after[number].append(index[each.argval])
            for following in self.after[number]:
                self.before[following].append(number)
        self.with_handlers = [list(each) for each in self.after]
        for entry in getattr(bytecode, "exception_entries", ()):
            for offset in range(entry.start, entry.end, 2):
                if offset in index:
                    self.with_handlers[index[offset]].append(index[entry.target])

    def _is_an_exit(self, number: int) -> bool:
        """A call of sys.exit or similar ends the function, as a return does."""
        each, before = self.instructions[number], self.instructions[number - 1]
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return each.argval in ("exit", "_exit") and before.argval in ("sys", "os")
        return each.opname in _EXITS or (
            each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval in ("exit", "quit")
        )

    def find_loops(self) -> list[Loop]:
        can_end = _reach(self.before, self.exits)
        loops = []
        for head, ends in self._find_jumps_back().items():
            first = next(each for each in self.instructions[head:] if each.opname != "EXTENDED_ARG")
            if first.opname != "SEND":  # An await resumes through a backward jump to SEND.
                members = {head} | _reach(self.before, ends, {head})
                loops.append(self._describe(head, first, members | self._find_endless(head, members, can_end)))
        return sorted(loops, key=lambda loop: -loop.size)

    def _find_jumps_back(self) -> dict[int, list[int]]:
        """Returns the back edges by their target, which is an instruction on the path from the function's start."""
        jumps: dict[int, list[int]] = {}
        seen, path = {0}, {0: iter(self.with_handlers[0])}
        while path:
            current = next(reversed(path))
            following = next(path[current], None)
            if following is None:
                del path[current]
            elif following not in seen:
                seen.add(following)
                path[following] = iter(self.with_handlers[following])
            elif following in path and following in self.after[current]:
                jumps.setdefault(following, []).append(current)
        return jumps

    def _find_endless(self, head: int, members: set[int], can_end: set[int]) -> set[int]:
        """Returns the branches that never rejoin the loop or return, except the code after the loop."""
        first_line = self._first_line(members)
        tests = [each for each in members if self.lines[each] == first_line]
        afterwards = _reach(self.after, (each for test in tests for each in self.after[test]), members)
        hanging = _reach(self.with_handlers, members, afterwards) - members - can_end - _reach(self.before, afterwards)
        last_line = max(self.lines[each] for each in members)
        return hanging if afterwards else {each for each in hanging if self.lines[each] <= last_line}

    def _first_line(self, members: set[int]) -> int:
        return min((self.lines[each] for each in members if self.lines[each]), default=0)

    def _describe(self, head: int, first: dis.Instruction, members: set[int]) -> Loop:
        spans: list[range] = []
        for each in sorted(members):
            start = spans.pop().start if each - 1 in members else self.offsets[each]
            spans.append(range(start, self.offsets[each + 1]))
        is_a_for = first.opname == "FOR_ITER"
        body = self.offsets[self.offsets.index(first.offset) + 1] if is_a_for else self.offsets[head]
        line = self.lines[head] if is_a_for else self._first_line(members)
        loop = Loop(spans, range(self.offsets[head], body), line)
        inside = (self.instructions[each] for each in sorted(members, key=lambda each: (each < head, each)))
        stores = [each for each in inside if each.opname.startswith(_LOCAL_STORES + _GLOBAL_STORES)]
        # From 3.13 one instruction may name two variables, and it stores the first.
        names = [each.argval[0] if type(each.argval) is tuple else each.argval for each in stores]
        if is_a_for and names and names.count(names[0]) == 1:
            loop.variable, loop.is_variable_global = names[0], stores[0].opname in _GLOBAL_STORES
        return loop
