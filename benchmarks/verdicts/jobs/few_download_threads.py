"""A pool of two threads waits for downloads, ahead of a cheap parser."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from common import FIXED, timed


def download(number: int) -> str:
    time.sleep(0.02)
    return json.dumps({"id": number, "values": list(range(2000))})


with timed(), ThreadPoolExecutor(16 if FIXED else 2) as pool:
    total = sum(sum(json.loads(page)["values"]) for page in pool.map(download, range(280)))
