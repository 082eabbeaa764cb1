"""Finds the stallwatch command that was installed with this package."""

from __future__ import annotations

import os
import shutil
import sysconfig
from pathlib import Path


class Error(Exception):
    """stallwatch could not do what was asked. The message says why."""


def find() -> str:
    package = Path(__file__).parent
    # These cover pip's --target, a virtual or user environment, and this Python's own scheme.
    folders = [
        package.parent / "bin",
        *(parent / "bin" for parent in package.parents[3:4]),
        sysconfig.get_path("scripts"),
    ]
    if command := shutil.which("stallwatch", path=os.pathsep.join(map(str, folders))) or shutil.which("stallwatch"):
        return command
    raise Error("cannot find the stallwatch command beside its package or on PATH. Reinstall stallwatch")
