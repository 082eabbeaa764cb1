"""Fetches documents and compresses them, on two executors."""

from __future__ import annotations

import argparse
import pydoc_data.topics
import random
import time
import zlib
from concurrent.futures import ThreadPoolExecutor, as_completed

MANUAL = "".join(pydoc_data.topics.topics.values()).encode()


def fetch(number: int) -> bytes:
    time.sleep(random.Random(number).lognormvariate(-4, 0.5))  # as if from a far store
    return MANUAL[number * 500 :][:100_000]


def pack(document: bytes) -> int:
    return len(zlib.compress(document, 6))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fetchers", type=int, default=2)
parser.add_argument("--packers", type=int, default=1)
options = parser.parse_args()
with ThreadPoolExecutor(options.fetchers) as fetchers, ThreadPoolExecutor(options.packers) as packers:
    documents = as_completed([fetchers.submit(fetch, number) for number in range(400)])
    sizes = [packers.submit(pack, document.result()) for document in documents]
    print(sum(size.result() for size in sizes))
