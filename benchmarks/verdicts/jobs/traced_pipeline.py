"""A text pipeline of two threads runs with a line tracer that was added to find a hang."""

import queue
import sys
import threading
from collections import Counter
from typing import Any

from common import FIXED, timed

last_lines: dict[str, int] = {}
documents: queue.Queue[str | None] = queue.Queue(16)


def remember_line(frame: Any, _event: str, _argument: Any) -> Any:
    last_lines[frame.f_code.co_name] = frame.f_lineno
    return remember_line


def count_pairs() -> None:
    pairs: Counter[str] = Counter()
    while (document := documents.get()) is not None:
        for at in range(len(document) - 1):
            pairs[document[at : at + 2]] += 1


if not FIXED:
    threading.settrace(remember_line)
    sys.settrace(remember_line)
with timed():
    counter = threading.Thread(target=count_pairs)
    counter.start()
    for number in range(250):
        documents.put(f"document {number} of the corpus " * 400)
    documents.put(None)
    counter.join()
