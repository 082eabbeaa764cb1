"""Pages of records arrive in bursts, through a queue that holds one record."""

import hashlib
import queue
import threading
import time

from common import FIXED, timed

records: queue.Queue[bytes | None] = queue.Queue(64 if FIXED else 1)


def download() -> None:
    for _ in range(30):
        time.sleep(0.05)
        for _ in range(25):
            records.put(b"record")
    records.put(None)


with timed():
    threading.Thread(target=download).start()
    while (record := records.get()) is not None:
        hashlib.pbkdf2_hmac("sha256", record, b"salt", 5000)
