"""The parts of `./dev soak`, which can each run alone."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from functools import partial
from typing import Callable

from . import sanitizers
from .building import compile_targets
from .environment import PYTHON, run

FUZZ_TESTS = "tests/test_fuzz.py"
# Each of these parts runs the soak tests under its paths. The part "other" runs the rest, so none is left out.
PATHS = {
    "kills": ["tests/test_kills.py", "tests/tuning/test_undo.py"],
    "long-run": ["tests/test_long_run.py"],
    "guard": ["tests/guard"],
    "remote": ["tests/remote"],
    "cpython": ["tests/test_cpython.py"],
    "install": ["tests/test_install.py", "tests/test_package.py"],
}


def _soak_tests(*arguments: str, **variables: str) -> None:
    # Passing tests print the figures that docs/performance.md quotes.
    run(PYTHON, "-m", "pytest", "-m", "soak", "-raP", "--durations=5", *arguments, **variables)


def _fuzz() -> None:
    compile_targets("address", "fuzz")
    _soak_tests(FUZZ_TESTS, f"--numprocesses={len(os.sched_getaffinity(0))}", STALLWATCH_FUZZER=str(sanitizers.FUZZER))


def _other() -> None:
    _soak_tests(*(f"--ignore={path}" for paths in ([FUZZ_TESTS], *PATHS.values()) for path in paths))


PARTS: dict[str, Callable[[], None]] = {
    "address": sanitizers.check_addresses,
    "thread": sanitizers.check_threads,
    "fuzz": _fuzz,
    "recorded": partial(run, PYTHON, "-m", "pytest", "--record=discard"),
    **{name: partial(_soak_tests, *paths) for name, paths in PATHS.items()},
    "other": _other,
}


def choose(names: list[str]) -> dict[str, Callable[[], None]]:
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"dev: the soak has no part '{unknown[0]}'. Its parts are {', '.join(PARTS)}")
    return {name: PARTS[name] for name in names or PARTS}


def run_parts(parts: Mapping[str, Callable[[], None]]) -> None:
    """Runs every part even if one fails, prints each one's time, and exits with an error if any failed."""
    lines, failed, began = [], [], time.monotonic()
    for name, part in parts.items():
        part_began = time.monotonic()
        try:
            part()
        except (subprocess.CalledProcessError, SystemExit) as error:
            print(f"dev: {error}", file=sys.stderr)
            failed.append(name)
        lines.append(_line(name, part_began, "FAILED" if name in failed else "passed"))
        print(f"dev: {lines[-1]}", flush=True)
    print("", *lines, _line("total", began, "FAILED" if failed else "passed"), sep="\n")
    if failed:
        sys.exit(f"dev: to run the failed parts again: ./dev soak {' '.join(failed)}")


def _line(name: str, began: float, outcome: str) -> str:
    return f"{name:<9}{(time.monotonic() - began) / 60:6.1f} min  {outcome}"
