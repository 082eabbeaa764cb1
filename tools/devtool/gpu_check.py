"""Lays out the folder that checks stallwatch on a GPU machine."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from . import wheel
from .environment import PYTHON, ROOT, run

# This CUPTI is for machines without one. Unlike the headers' version, it works with any driver from CUDA 12 on.
CUPTI = "nvidia-cuda-cupti-cu12==12.8.90"


def make(workload: Path) -> Path:
    folder = ROOT / "dist" / "gpu-check"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "lib").mkdir(parents=True)
    for path in [wheel.make(), *(ROOT / "tools" / "gpu_check").glob("*.py"), workload]:
        shutil.copy(path, folder)
    wheel.remove_search_path(folder / workload.name)
    with tempfile.TemporaryDirectory() as scratch:
        run("uv", "pip", "install", "--quiet", "--system-certs", "--python", PYTHON, "--target", scratch, CUPTI)
        shutil.copy(next(Path(scratch).rglob("libcupti.so.12")), folder / "lib")
    return folder
