"""Each Python's bytecode gives the loops that the source has."""

import subprocess

import pytest
from support import PYTHON, ROOT, other_pythons

# Each call of `at` says how many loops it is in. The flags steer one run through every branch.
SOURCE = """
import asyncio, contextlib, sys
sys.path.append(sys.argv[1])
from bytecode import loops_around

class Enough(BaseException):
    pass

def at(expected, ends=False):
    frame = sys._getframe(1)
    found = len(loops_around(frame.f_code, frame.f_lasti))
    print("ok" if found == expected else f"line {frame.f_lineno}: {found} loops, not {expected}")
    if ends:
        raise Enough

def nested():
    at(0)
    for outer in range(2):
        for inner in range(2):
            at(2)
        at(1)
    at(0)

def tail_copied_to_a_break():
    for number in range(3):
        if number:
            at(0)
            break
        at(1)
    return at(0)

def exits():
    for number in range(3):
        if number:
            at(0, ends=True)
            sys.exit(0)
        at(1)

def handlers():
    try:
        for number in range(2):
            try:
                with contextlib.nullcontext():
                    at(1)
                    1 / number
            except ZeroDivisionError:
                at(1)
        raise KeyError
    except KeyError:
        at(0)

def loop_after_a_handler():
    rows = iter([1])
    while True:
        try:
            next(rows)
        except StopIteration:
            break
        at(1)
    at(0)
    for _ in range(1):
        at(1)

def endless_within_a_for():
    for number in range(3):
        if number:
            while True:
                at(2, ends=True)

def endless_within_a_while():
    number = 0
    while number < 3:
        number += 1
        if number == 2:
            while True:
                at(2, ends=True)

def endless_afterwards():
    number = 0
    while True:
        number += 1
        if number == 2:
            break
    for _ in range(1):
        pass
    at(0)
    while True:
        at(1, ends=True)

async def awaits():
    await asyncio.sleep(0, at(0))
    for _ in range(1):
        await asyncio.sleep(0)
        at(1)

exec("def long():\\n for _ in range(1):\\n" + "  len(())\\n" * 300 + "  at(1)\\n at(0)")
for case in (nested, tail_copied_to_a_break, exits, handlers, loop_after_a_handler, endless_within_a_for,
             endless_within_a_while, endless_afterwards, lambda: asyncio.run(awaits()), long):
    with contextlib.suppress(Enough):
        case()
"""


@pytest.mark.parametrize("version", ["own", "3.10", "3.11", "3.13", "3.14"])
def test_each_call_is_in_as_many_loops_as_its_source_says(version):
    if version != "own" and version not in other_pythons():
        pytest.skip(f"needs Python {version}")
    python = other_pythons().get(version, PYTHON)
    lines = subprocess.check_output([python, "-c", SOURCE, ROOT / "python/stallwatch/hooks"], text=True).splitlines()
    assert lines == ["ok"] * 28
