"""Prints the fingerprint of a `datasets.map` whose function holds a client, and whether the function had to run."""

import queue
import sys

import datasets
import requests


class Client:
    def __init__(self):
        self.session = requests.Session()
        self.connections = queue.LifoQueue(2)
        self.connections.put("open")


def label(row, client=Client()):  # noqa: B008
    print("ran")
    return {"label": row["text"].upper()}


datasets.disable_progress_bars()
if sys.argv[1] == "make":
    datasets.Dataset.from_dict({"text": ["a", "b"]}).save_to_disk("rows")
mapped = datasets.load_from_disk("rows").map(label)
print(mapped._fingerprint, list(mapped["label"]))
