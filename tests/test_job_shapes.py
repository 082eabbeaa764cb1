"""Scripts as people write them, with monitors, polling, phases and hangs that could mislead."""

import pytest
from support import PYTHON, recorded

START = """
import subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from work import *
def start(target, *args, **options):
    thread = threading.Thread(target=target, args=args, **options)
    thread.start()
    return thread
first, second = queue.Queue(4), queue.Queue()
"""

SHAPES = {
    "main drains results now and then": (
        "decode",
        """
start(read, nothing, 150, first)
worker = start(decode, nap, 150, first, second)
while worker.is_alive():
    time.sleep(0.1)
    while not second.empty(): second.get()
""",
    ),
    "a monitor has a queue of its own": (
        "write",
        """
def monitor():
    while True: time.sleep(0.1); second.put(1)
def printer():
    while True: second.get()
start(monitor, daemon=True), start(printer, daemon=True)
chain(writing=nap)
""",
    ),
    "a monitor shares the pipeline's last queue": (
        "decode",
        """
def monitor():
    while True: time.sleep(0.2); second.put(1)
start(monitor, daemon=True), start(read, nothing, 150, first), start(decode, nap, 150, first, second)
write(nothing, 150, second)
""",
    ),
    "a heartbeat beside one thread for each item": (
        "download",
        """
def heartbeat():
    while True: python_work(0.002); time.sleep(0.1)
def download(): time.sleep(0.15)
start(heartbeat, daemon=True)
for _ in range(10): start(download).join()
""",
    ),
    "main fills a queue and then polls for the end": (
        "write",
        """
read(nothing, 150, second)
worker = start(write, nap, 150, second)
while worker.is_alive(): time.sleep(0.05)
""",
    ),
    "the producer polls full()": (
        "write",
        """
def until_there_is_room():
    while first.full(): time.sleep(0.003)
start(read, until_there_is_room, 150, first), start(write, nap, 150, first)
""",
    ),
    "the consumer polls empty()": (
        "read",
        """
start(read, nap, 150, first)
for _ in range(150):
    while first.empty(): time.sleep(0.003)
    first.get()
""",
    ),
    "the slow stage checks a control queue": (
        "write",
        """
def work():
    nap()
    try: second.get_nowait()
    except queue.Empty: pass
start(write, work, 150, first)
read(lambda: time.sleep(0.004), 150, first)
""",
    ),
    "the slow stage empties its input for each batch": (
        "main",
        """
start(read, nothing, 10**6, first, daemon=True)
for _ in range(50):
    while not first.empty(): first.get()
    time.sleep(0.03)
""",
    ),
    "a stage loads its model for most of the run": (
        "read",
        """
def infer():
    python_work(2)
    write(nothing, 130, first)
start(infer), start(read, nap, 130, first)
""",
    ),
    "one generic worker is handed each stage's function": (
        "decode(nap)",
        """
third = queue.Queue(4)
start(decode, nothing, 150, first, third), time.sleep(0.05), start(decode, nap, 150, third, second)
read(nothing, 150, first)
""",
    ),
}


@recorded
@pytest.mark.parametrize("shape", SHAPES)
def test_the_stage_that_waits_is_named_and_its_loss_found(sw, shape):
    stage, source = SHAPES[shape]
    report = sw.record(START + source)
    assert report.verdict == ("stage_wait", stage), sw("report").stdout
    assert [finding["target"] for finding in report["findings"]] == [stage]
    assert report.stages[stage]["replicas"] == 1


@recorded
def test_threads_that_release_the_gil_and_fill_the_cores_do_not_blame_it(sw):
    source = """
import os
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
list(ThreadPoolExecutor(8).map(lambda _: native_work(0.04, bytes(1 << 19)), range(80)))
"""
    assert sw.record(START + source).verdict[0] == "cores"


@recorded
def test_a_semaphore_is_a_lock(sw):
    source = """
only_one = threading.Semaphore(1)
def call(_):
    with only_one: nap()
list(ThreadPoolExecutor(8).map(call, range(130)))
"""
    assert sw.record(START + source).verdict[0] == "lock"


@recorded
def test_stages_that_work_in_turn_are_told_to_overlap(sw):
    report = sw.record(START + "pool = ThreadPoolExecutor(1)\nfor _ in range(70): pool.submit(nap).result(); nap()")
    assert "overlap" in report["findings"][0]["remedy"]


@recorded
def test_children_that_run_in_turn_are_one_replica(sw):
    source = "for _ in range(10): subprocess.run([sys.executable, '-c', 'import work; work.python_work(0.15)'])"
    report = sw.record(START + source)
    assert report.verdict == ("stage_cpu", "python")
    assert report.stages["python"]["replicas"] == 1


@recorded
def test_a_few_long_items_give_the_right_rate(sw):
    report = sw.record("from work import *; chain(decoding=lambda: time.sleep(0.7), items=4)")
    assert report["throughput"]["per_s"] == pytest.approx(1 / 0.7, rel=0.15)
    assert report.stages["decode"]["busy_ms_per_item"] == pytest.approx(700, rel=0.15)
    assert report["verdict"]["confidence"] == "low"


@recorded
def test_a_long_stretch_outside_the_verdict_is_mentioned(sw):
    report = sw.record("from work import *; time.sleep(2); chain(decoding=nap, items=100)")
    assert "came before this, mostly main waiting" in report["verdict"]["elsewhere"]


@recorded
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("start(write, nap, 30, first); read(nothing, 100, first)", "hang"),
        ("lock = threading.Lock(); lock.acquire(); start(lock.acquire).join()", "hang"),
        ("start(read, nothing, 30, first); write(nap, 100, first)", "unknown"),
        ("start(write, lambda: time.sleep(9), 30, first, daemon=True); read(nothing, 100, first)", "stage_wait"),
    ],
    ids=["the consumer has gone", "a deadlock", "an idle server", "one long item"],
)
def test_a_hang_outranks_speed(sw, source, cause):
    assert sw.record(START + source, options=["--for", "3.5"]).verdict[0] == cause


@recorded(live=True)
def test_a_job_that_failed_is_not_called_fine(sw):
    result = sw("run", "--", PYTHON, "-c", "import work; work.python_work(0.5); 1 / 0")
    shown = sw("report").stdout if sw.is_recorded else result.stderr
    assert "\nThe job failed: ZeroDivisionError: division by zero" in "\n" + shown
    assert "fine" not in shown
    if sw.is_recorded:
        assert (sw.report().causes, sw.report()["fixes"]) == (["failed"], [])


def test_an_event_loop_is_listed_as_not_seen(sw):
    assert "asyncio" in sw.record("import asyncio; asyncio.run(asyncio.sleep(0))").unseen
