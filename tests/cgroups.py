"""Creates real cgroups for a job to join. Each helper yields the file to write a pid to, or skips the test."""

import contextlib
import os
from pathlib import Path

import pytest

TOP = Path("/sys/fs/cgroup")
JOIN = ("sh", "-c", 'echo $$ > "$CGROUP" && exec "$@"', "sh")


def half_a_core():
    return _first_of((TOP / "cpu", "cpu.cfs_quota_us", "50000"), (TOP, "cpu.max", "50000 100000"))


def little_memory():
    """Creates a cgroup limited to 300 MiB, inside the cgroup that the tests run in."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    top, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    return _first_of((TOP / top / groups.get(top, "").lstrip("/"), limit, str(300 << 20)))


@contextlib.contextmanager
def _first_of(*choices):
    for parent, limit, value in choices:
        if os.access(parent / "cgroup.procs", os.W_OK):
            group = parent / f"stallwatch-test-{os.getpid()}"
            group.mkdir()
            try:
                if (group / limit).exists():
                    (group / limit).write_text(value)
                    yield group / "cgroup.procs"
                    return
            finally:
                group.rmdir()
    pytest.skip("cannot make a cgroup with that limit")
