"""Really runs jobs: one recording to predict from, and timed pairs for the truth."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..measure import BUILT
from .spec import Job

HERE = Path(__file__).parent
COMMANDS = {
    "python": [sys.executable, str(HERE / "job.py")],
    "c++": [str(BUILT / "accuracy_job")],
}
UNCHANGED = ""


class UnavailableError(Exception):
    """This machine cannot run the job."""


def stallwatch(*words: str | Path) -> Any:
    return json.loads(subprocess.check_output(["stallwatch", *words, "--json"]))


@functools.cache
def rates(language: str) -> Any:
    """Iterations a second. They are fixed once, so every run of a job does the same work."""
    return json.loads(subprocess.check_output(COMMANDS[language]))


@contextlib.contextmanager
def cpu_quota(cores: float) -> Iterator[Path | None]:
    """The file that a process joins it by."""
    if not cores:
        yield None
        return
    for top, limit, value in [("cpu", "cpu.cfs_quota_us", "{}"), ("", "cpu.max", "{} 100000")]:
        group = Path("/sys/fs/cgroup", top, f"stallwatch-accuracy-{os.getpid()}")
        if os.access(group.parent / "cgroup.procs", os.W_OK):
            group.mkdir()
            try:
                if (group / limit).exists():
                    (group / limit).write_text(value.format(round(cores * 100_000)))
                    yield group / "cgroup.procs"
                    return
            finally:
                group.rmdir()
    raise UnavailableError("no cgroup with a CPU quota can be made")


def launch(command: Sequence[str], cores: int = 2, quota: float = 0, name: str | None = None) -> str:
    """Returns what it printed. With a name it is recorded."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    with cpu_quota(quota) as group:
        command = ["taskset", "-c", allowed, *command]
        if group:
            command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group), *command]
        if name:
            command = ["stallwatch", "run", "--quiet", "--name", name, "--", *command]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def run_job(job: Job, name: str | None = None) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({**dataclasses.asdict(job), "rates": rates(job.language)}, file)
        file.flush()
        return float(launch([*COMMANDS[job.language], file.name], job.cores, job.quota, name))


def time_pairs(changes: Sequence[str], rate_of: Callable[[str], float], repeats: int) -> tuple[dict[str, float], float]:
    """The median speedup of each change, and how far the unchanged job is from itself. Rounds turn about."""
    unchanged = [rate_of(UNCHANGED)]
    speedups: dict[str, list[float]] = {change: [] for change in changes}
    for round_ in range(repeats):
        changed = {change: rate_of(change) for change in changes[:: -1 if round_ % 2 else 1]}
        unchanged.append(rate_of(UNCHANGED))
        for change, rate in changed.items():
            speedups[change].append(rate / statistics.mean(unchanged[-2:]))
    noise = statistics.median(abs(later / earlier - 1) for earlier, later in itertools.pairwise(unchanged))
    return {change: statistics.median(values) for change, values in speedups.items()}, noise
