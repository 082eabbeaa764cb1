"""Whichever process is killed, the run opens, lacks at most its last second, and leaves nothing behind."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import run_files
from support import PYTHON, Stallwatch, eventually, recorded

TELLS_THE_TIME = """
    import os, select, stallwatch, sys, time
    print(time.monotonic(), flush=True)
    while not select.select([0], [], [], 0.02)[0]:
        stallwatch.log(now=time.monotonic())
    sys.exit(3)
"""
RECORDER, LAUNCHER, JOB = "sw-recorder", "stallwatch", "python"
VICTIMS = [[JOB], [RECORDER], [LAUNCHER], [JOB, RECORDER], [LAUNCHER, RECORDER], [LAUNCHER, RECORDER, JOB]]


def processes_of(sw):
    """Returns the processes that this trial started, with their names."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"STALLWATCH_HOME={sw.home}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                found[int(folder.name)] = (folder / "comm").read_text()
    return found


def trial(folder, seed):
    """Kills some processes of a run, checks what is left, and returns the seconds that are missing from it."""
    chance = random.Random(seed)
    victims = VICTIMS[seed % len(VICTIMS)]
    # The kill comes during startup, during the short early intervals, or once intervals have their final length.
    (latest_s,) = chance.choices([0.05, 2, 12], [20, 75, 5])
    (folder / str(seed)).mkdir()
    sw = Stallwatch(folder / str(seed))
    command = [sw.command, "run", "--quiet", "--", PYTHON, sw.script(TELLS_THE_TIME)]
    launcher = subprocess.Popen(command, env=sw.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    time.sleep(chance.uniform(0, latest_s))
    doomed = {pid: name for pid, name in processes_of(sw).items() if name.startswith(tuple(victims))}
    for pid in doomed:
        with contextlib.suppress(OSError):
            assert "/dev/shm" not in Path(f"/proc/{pid}/maps").read_text(), "a kill would leave it behind"
    killed_at = time.monotonic()
    for pid in doomed:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    time.sleep(0.05)
    began_at = launcher.communicate("\n", timeout=300)[0]
    if victims == [RECORDER]:
        assert launcher.returncode == 3, seed
    eventually(lambda: not processes_of(sw))
    if not began_at and not list(sw.home.glob("*/*")):
        return 0
    report = sw.report()
    assert report["run"]["state"] != "running", seed
    last = report["metrics"].get("now", {"last": began_at or killed_at})["last"]
    return killed_at - float(last)


def trials(folder, kills):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(trial, [folder] * kills, range(kills)))


def test_after_any_kill_the_run_opens_and_no_process_is_left(tmp_path):
    trials(tmp_path, 2 * len(VICTIMS))


@recorded
def test_a_run_that_is_cut_after_any_block_lacks_less_than_a_second(sw):
    sw.record("import stallwatch, time\nfor _ in range(600): stallwatch.log(now=time.monotonic()); time.sleep(0.02)")
    (summary,) = sw.home.glob("*/*.summary")
    blocks = [block for block in run_files.blocks_of(summary) if block.level == 0]
    for kind in (run_files.INTERVAL, run_files.POINTS):
        ends_s = [0, *(block.end_ns / 1e9 for block in blocks if block.kind == kind)]
        assert ends_s[-1] > 12
        assert max(later - earlier for earlier, later in itertools.pairwise(ends_s)) < 1


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_a_kill_costs_at_most_a_second_and_leaves_nothing(tmp_path):
    shared_memory = set(os.listdir("/dev/shm"))
    missing = trials(tmp_path, 300)
    print(f"most missing: {max(missing):.2f} s, with seed {missing.index(max(missing))}")
    assert max(missing) <= 1
    of_other_jobs = ("__KMP", "torch_", "sem.mp")
    assert [name for name in set(os.listdir("/dev/shm")) - shared_memory if not name.startswith(of_other_jobs)] == []
