"""Mixes pure Python with calls that release the GIL for some seconds, and prints the true share of the first."""

from __future__ import annotations

import hashlib
import sys
import time

BLOCK = bytes(1 << 18)


def interpret() -> None:
    total = 0
    for number in range(60_000):
        total += number


def release() -> None:
    hashlib.sha256(BLOCK).digest()
    time.sleep(0.0005)


def main(seconds: float) -> None:
    began = time.perf_counter()
    interpreting = 0.0
    while (now := time.perf_counter()) < began + seconds:
        interpret()
        interpreting += time.perf_counter() - now
        release()
    print(interpreting / (now - began))


main(float(sys.argv[1]))
