"""A long training run leaves the memory of the job, the recorder and the launcher flat."""

from pathlib import Path
from statistics import median

import pytest
from support import ROOT


def anonymous_mib(pid):
    """Excludes file-backed pages, which the kernel can reclaim at any time."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(status[kind].split()[0]) for kind in ("RssAnon", "RssShmem")) / 1024


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_memory_is_flat_over_ten_minutes_of_training(sw):
    seconds = 600
    launcher = sw.start(
        f"import sys; sys.argv[1:] = [{seconds}]\n" + (ROOT / "tests/jobs/long_training.py").read_text()
    )
    pids = {"job": launcher.job, "recorder": launcher.recorder, "launcher": launcher.pid}
    marks = [{name: anonymous_mib(pid) for name, pid in pids.items()} for _ in launcher.stdout]
    assert launcher.wait() == 0
    tenth = len(marks) // 10
    early, late = (
        {name: median(mark[name] for mark in part) for name in pids}
        for part in (marks[tenth : 2 * tenth], marks[-tenth:])
    )
    report = sw.report()
    print(early, late, report["quality"], sum(path.stat().st_size for path in sw.home.glob("*/*")))
    assert all(late[name] - early[name] < 2 for name in pids)
    assert report["run"]["wall_s"] > seconds
    assert (report["training"]["steps"], report["quality"]["dropped_events"]) == (200 * len(marks), 0)
    assert report.verdict == ("input", "loader")
