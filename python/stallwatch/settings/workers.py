"""What a DataLoader's worker does first: it limits its libraries' threads, frees its affinity and seeds its dataset."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import torch

from ..hooks.configuration import THREAD_VARIABLES
from . import datasets

_set_affinity = os.sched_setaffinity  # A trial follows the job's own calls of it.
# NumPy and SciPy each rename the symbols of the OpenBLAS that they carry.
_THREAD_SETTERS = (
    *(f"{prefix}openblas_set_num_threads{suffix}" for prefix in ("", "scipy_") for suffix in ("", "64_")),
    "MKL_Set_Num_Threads",
    "omp_set_num_threads",
)


@dataclass(frozen=True)
class WorkerStart:
    """Stands for the job's `worker_init_fn`, and runs after it."""

    own: Callable[[int], None] | None
    collate: object
    threads: int | None
    cores: frozenset[int] | None
    reseeds: bool

    def __call__(self, worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        if self.reseeds and info is not None:
            datasets.reseed(info.dataset, info.seed)
            datasets.reseed(self.collate, info.seed + 1)
        if self.own is not None:
            self.own(worker)
        if self.threads is not None:
            _limit_threads(self.threads)
        if self.cores is not None:
            confine(self.cores)


def is_in_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None


def allowed_cores() -> frozenset[int]:
    """Returns the cores that stallwatch itself was given."""
    return frozenset(map(int, os.environ["STALLWATCH_CORES"].split(",")))


def confine(cores: frozenset[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            _set_affinity(int(thread), cores)


def _limit_threads(count: int) -> None:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
    torch.set_num_threads(count)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(count)
    with open("/proc/self/maps") as maps:
        paths = {line[line.find("/") :].rstrip("\n") for line in maps if ".so" in line}
    for path in paths:
        if any(word in os.path.basename(path) for word in ("blas", "mkl_rt", "omp")):
            with contextlib.suppress(OSError):
                library = ctypes.CDLL(path, os.RTLD_NOLOAD)
                for setter in _THREAD_SETTERS:
                    if hasattr(library, setter):
                        getattr(library, setter)(count)
