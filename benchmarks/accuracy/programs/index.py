"""Counts the words of pages in one plain loop, under a progress bar."""

from __future__ import annotations

import argparse
import collections
import pydoc_data.topics
import queue
import re
import threading
import time

from tqdm import tqdm

MANUAL = "".join(pydoc_data.topics.topics.values())
PAGES = 240

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--latency", type=float, default=0.01)
parser.add_argument("--prefetch", action="store_true")
options = parser.parse_args()
ready: queue.Queue[str] = queue.Queue(2)


def load(number: int) -> str:
    time.sleep(options.latency)  # as if from a far store
    return MANUAL[number * 1000 :][:150_000]


def count(page: str) -> int:
    return len(collections.Counter(re.findall(r"\w+", page)))


def load_all() -> None:
    for number in range(PAGES):
        ready.put(load(number))


if options.prefetch:
    threading.Thread(target=load_all).start()
for number in tqdm(range(PAGES), disable=True):
    count(ready.get() if options.prefetch else load(number))
