"""Lays out the folder that checks stallwatch on a GPU machine."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import wheel
from .environment import PREFIX, ROOT


def make(workload: Path) -> Path:
    folder = ROOT / "dist" / "gpu-check"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "lib").mkdir(parents=True)
    for path in [wheel.make(), *(ROOT / "tools" / "gpu_check").glob("*.py"), workload]:
        shutil.copy(path, folder)
    wheel.remove_search_path(folder / workload.name)
    shutil.copy(PREFIX / "lib" / "libcupti.so.13", folder / "lib")
    return folder
