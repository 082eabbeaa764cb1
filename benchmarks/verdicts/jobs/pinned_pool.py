"""A process pins itself to a core, and the pool that it then starts inherits that."""

import multiprocessing
import os
import zlib

from common import FIXED, timed


def compress(seed: int) -> int:
    return len(zlib.compress(" ".join(str(seed * n % 9973) for n in range(40_000)).encode(), 9))


if not FIXED:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
with timed(), multiprocessing.get_context("fork").Pool(2) as pool:
    sizes = list(pool.imap(compress, range(1, 120)))
