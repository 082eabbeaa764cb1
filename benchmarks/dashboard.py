"""The dashboard in a terminal of its own, and the import of an event file."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pexpect

from .measure import RUN, Figure, output, seconds

END_OF_FRAME = b"\x1b[?2026l"
LOGGING_JOB = """
import random, sys, time, stallwatch
for step in range(int(sys.argv[1])):
    stallwatch.log(loss=random.random(), lr=1 / (1 + step), grad_norm=random.random(), accuracy=0.5, step=step)
    if step % 2000 == 0: time.sleep(0.01)
"""
# Its loss is the time at which it was logged.
LIVE_JOB = """
import sys, time, torch, stallwatch
torch.set_num_threads(1)
model, began = torch.nn.Linear(64, 64), float(sys.argv[1])
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(10**6):
    model(torch.ones(64)).square().mean().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    if step % 17 == 0: stallwatch.log(eval_loss=time.time() - began)
    time.sleep(0.1)
"""
TENSORBOARDS_READER = """
import sys, time
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
began = time.perf_counter()
reader = EventAccumulator(sys.argv[1], {"scalars": 0}).Reload()
print(time.perf_counter() - began, sum(len(reader.Scalars(tag)) for tag in reader.Tags()["scalars"]))
"""


class Top:
    def __init__(self, *words: str) -> None:
        began = time.perf_counter()
        environment = {**os.environ, "TERM": "xterm-256color"}
        self.child = pexpect.spawn(
            "stallwatch", ["top", *words], dimensions=(50, 200), env=environment, maxread=1 << 16
        )
        self.child.delaybeforesend = self.child.delayafterread = None
        self.first_frame = self.frame()
        self.first_frame_s = time.perf_counter() - began

    def frame(self) -> bytes:
        self.child.expect_exact(END_OF_FRAME)
        return bytes(self.child.before)

    def settle(self) -> None:
        while self.child.expect_exact([END_OF_FRAME, pexpect.TIMEOUT], timeout=0.3) == 0:
            pass

    def press(self, key: str) -> float:
        self.settle()
        began = time.perf_counter()
        self.child.send(key)
        self.frame()
        return time.perf_counter() - began

    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000

    def cpu_s(self) -> float:
        return time.clock_gettime((~self.child.pid << 3) | 2)  # the CPU clock of that process


def long_run() -> Iterator[Figure]:
    home = Path(os.environ["STALLWATCH_HOME"])
    output("stallwatch", "run", "--quiet", "--name", "short", "--", sys.executable, "-c", LOGGING_JOB, "1000")
    for copy in range(998):
        shutil.copytree(home / "short", home / f"short-{copy}")
    output(*RUN, sys.executable, "-c", LOGGING_JOB, "2500000")
    metrics = json.loads(output("stallwatch", "report", "--json"))["metrics"]
    size = f"{len(os.listdir(home))} runs, {sum(metric['count'] for metric in metrics.values())} points, 200x50"
    yield Figure("top: reading it all, with no index", seconds("stallwatch", "top", "--once") * 1000, "ms", size)
    tops = []
    for _ in range(5):
        tops.append(Top())
        tops[-1].child.close()
    yield Figure("top: first frame", statistics.median(each.first_frame_s for each in tops) * 1000, "ms", size, 200)
    shown = Top()
    delays = [shown.press(key) for key in "4]][lm++-0lmmm??231jjjjjjjjjjkkkkkkkkkk4+"]
    yield Figure("top: key to frame, median", statistics.median(delays) * 1000, "ms", f"{len(delays)} keys", 16)
    yield Figure("top: key to frame, worst", max(delays) * 1000, "ms", f"{len(delays)} keys", 16)
    shown.settle()
    yield Figure("top: peak RSS", shown.peak_mb(), "MB", size, 100)
    shown.child.close()


def live_run() -> Iterator[Figure]:
    began = time.time()
    name = output("stallwatch", "run", "--quiet", "--detach", "--", sys.executable, "-c", LIVE_JOB, str(began)).strip()
    try:
        time.sleep(20)
        shown = Top()
        shown.settle()
        delays: dict[bytes, float] = {}
        cpu_s, since = shown.cpu_s(), time.time()
        while time.time() < since + 40:
            for logged in re.findall(rb"eval_loss ([\d.]+)", shown.frame()):
                delays.setdefault(logged, time.time() - began - float(logged))
        share = (shown.cpu_s() - cpu_s) / (time.time() - since)
        shown.child.close()
    finally:
        subprocess.run(["stallwatch", "stop", name], check=True, capture_output=True)
    fresh = list(delays.values())[1:]
    yield Figure(
        "top: event to screen, worst", max(fresh), "s", f"median {statistics.median(fresh):.2f} of {len(fresh)}", 1.5
    )
    yield Figure("top: CPU while following", 100 * share, "%", "10 steps a second, 200x50", 1)


def top() -> Iterator[Figure]:
    yield from long_run()
    yield from live_run()


def event_file() -> Iterator[Figure]:
    from torch.utils.tensorboard import SummaryWriter

    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder, max_queue=10_000) as writer:
            for step in range(20_000):
                for tag in range(10):
                    writer.add_scalar(f"train/metric{tag}", 1 / (1 + step + tag), step)
        theirs, count = output(sys.executable, "-c", TENSORBOARDS_READER, folder).split()
        ours = min(seconds("stallwatch", "import", "--quiet", folder) for _ in range(3))
    metrics = json.loads(output("stallwatch", "report", "--json"))["metrics"]
    if sum(metric["count"] for metric in metrics.values()) != int(count):
        raise SystemExit("the two readers disagree")
    beside = f"{count} points in {ours:.3f} s; TensorBoard {float(theirs):.1f} s, without its imports"
    yield Figure("events: times as fast as TensorBoard", float(theirs) / ours, "x", beside, at_least=20)
