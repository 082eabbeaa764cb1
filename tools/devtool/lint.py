"""The linters, over every source file."""

from __future__ import annotations

import os
import sys

from . import layers
from .environment import ROOT, run

CPP_FOLDERS = ("include", "src", "python", "tests", "benchmarks", "tools", "examples")


def check_all(fix: bool) -> None:
    sources = [
        path for folder in CPP_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in {".cpp", ".hpp", ".h"}
    ]
    run("clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *sources)
    run("ruff", "format", *([] if fix else ["--check"]), ".", "dev")
    run("ruff", "check", *(["--fix"] if fix else []), ".", "dev")
    run("mypy")
    if wrong := layers.violations(ROOT / "src"):
        sys.exit("\n".join(wrong))
    if not fix:
        cores = len(os.sched_getaffinity(0))
        run("run-clang-tidy", "-quiet", "-p", "build/release", f"-j{cores}", r"\.(cpp|cxx)$")
