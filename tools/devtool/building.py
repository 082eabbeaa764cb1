"""Compiles the project, and stages it as an installation."""

from __future__ import annotations

import fcntl
import os

from .environment import PYTHON, ROOT, STAGE, STATE, output, run


def compile_targets(preset: str, *targets: str) -> None:
    folder = ROOT / "build" / preset
    with (STATE / f"{preset}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # CI runs two commands at once.
        if not (folder / "build.ninja").exists():
            run("cmake", "--preset", preset, "--log-level=WARNING", f"-DPython_EXECUTABLE={PYTHON}")
        run("cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))), "--target", *targets)


def stage(*targets: str) -> None:
    """Builds, and lays the product out under build/stage as an install would."""
    compile_targets("release", *targets)
    output("cmake", "--install", "build/release", "--prefix", STAGE)
