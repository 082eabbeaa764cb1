"""The commands of `./dev`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from typing import Callable

from . import environment, gpu_check, lint, soak, wheel
from .building import compile_targets, stage
from .environment import PYTHON, ROOT, run

Arguments = list[str]
MOST_WORKERS = 12


def build(targets: Arguments) -> None:
    """Build everything, or the product and the targets named."""
    stage(*(["stallwatch", "native", *targets] if targets else ["all"]))


def demo(arguments: Arguments) -> None:
    """Record a real embedding pipeline and print its verdict."""
    stage("stallwatch", "native")
    execute(["stallwatch", "demo", *arguments])


def test(arguments: Arguments) -> None:
    """Run the C++ and Python tests; arguments go to pytest."""
    stage("all")
    # Most tests wait for their jobs much of the time, so two workers share each core.
    workers = min(2 * len(os.sched_getaffinity(0)), MOST_WORKERS)
    run(PYTHON, "-m", "pytest", f"--numprocesses={workers}", *arguments)


def record(names: Arguments) -> None:
    """Record the runs in tests/recorded again, or those of the tests whose names or files hold one of these words."""
    stage("all")
    run(PYTHON, "-m", "pytest", "--record=keep", "-k", " or ".join(names))


def check(arguments: Arguments) -> None:
    """Run the linters; --fix rewrites what they can."""
    compile_targets("release", "messages")
    lint.check_all(fix="--fix" in arguments)


def bench(names: Arguments) -> None:
    """Measure every figure beside its baseline, or those named."""
    stage("all")
    run(PYTHON, "-m", "benchmarks", *names, PYTHONPATH=str(ROOT / "tools"))


def accuracy(arguments: Arguments) -> None:
    """Score predictions against real second runs; --help lists the options."""
    stage("stallwatch", "native", "accuracy_job", "accuracy_pipeline")
    run(PYTHON, "-m", "benchmarks.accuracy", *arguments)


def run_soak(names: Arguments) -> None:
    """Run what is too slow for CI, or the parts of it that are named, and print each part's time."""
    parts = soak.choose(names)
    stage("all")
    environment.newest_python()
    soak.run_parts(parts)


def make_wheel(_: Arguments) -> None:
    """Make a manylinux_2_28 wheel in dist/."""
    print(wheel.make())


def make_gpu_check(_: Arguments) -> None:
    """Make dist/gpu-check, a folder whose check.py tries the GPU paths on a machine that has one."""
    compile_targets("release", "workload")
    print(gpu_check.make(ROOT / "build/release/tests/workload"))


def execute(command: Arguments) -> None:
    """Run a command here, with the built stallwatch and its python on the path."""
    if not command:
        sys.exit("dev: exec needs a command to run")
    os.execvpe(command[0], command, environment.variables())


COMMANDS: dict[str, Callable[[Arguments], None]] = {
    "demo": demo,
    "test": test,
    "record": record,
    "build": build,
    "lint": check,
    "bench": bench,
    "accuracy": accuracy,
    "soak": run_soak,
    "wheel": make_wheel,
    "gpu-check": make_gpu_check,
    "exec": execute,
}


def main(words: Arguments) -> int:
    parser = argparse.ArgumentParser(prog="./dev", description="Each command sets up what it needs under .dev/.")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        choices.add_parser(name, help=command.__doc__)
    name = parser.parse_args(words[:1]).command
    if COMMANDS[name] in (make_wheel, make_gpu_check):
        parser.parse_args(words)  # These take no arguments, and compile for minutes.
    try:
        environment.ensure()
        COMMANDS[name](words[1:])
    except (subprocess.CalledProcessError, OSError) as error:
        print(f"dev: {error}", file=sys.stderr)
        return 1
    return 0
