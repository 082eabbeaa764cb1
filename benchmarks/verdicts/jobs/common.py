"""What the jobs share. Each job has one bad setting, which `--fixed` corrects, and prints how long its work took."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

FIXED = "--fixed" in sys.argv


@contextmanager
def timed() -> Iterator[None]:
    began = time.perf_counter()
    yield
    print("seconds", time.perf_counter() - began)
