import os
import re
import signal
from pathlib import Path

import pytest
from support import Stallwatch

from devtool import wheel

# These judge nothing by how much of a core a job got, so CI runs them two at a time and beside the linters.
SHARE_THE_CORES = re.compile(
    r"tests/(remote/.*|inference/test_(media|model)|training/test_unchanged|test_(accuracy|commands|cpython|detached"
    r"|faults|fuzz|guard|harmless_.*|hooks|import|job_shapes|kills|logs|page|released|unit))\.py"
)


def pytest_configure():
    # A shell starts a background command with these ignored, and the tests' jobs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SHARE_THE_CORES.match(item.nodeid) and not item.get_closest_marker("needs_idle_cores"):
            item.add_marker("shares_cores")


@pytest.fixture
def sw(tmp_path):
    stallwatch = Stallwatch(tmp_path)
    yield stallwatch
    stallwatch.clean_up()


@pytest.fixture(scope="session")
def built_wheel():
    return wheel.make()


@pytest.fixture
def half_a_core():
    """The file that a process joins a new cgroup by."""
    for top, limit, value in [("cpu", "cpu.cfs_quota_us", "50000"), ("", "cpu.max", "50000 100000")]:
        group = Path("/sys/fs/cgroup", top, f"stallwatch-test-{os.getpid()}")
        if (group.parent / "cgroup.procs").exists() and os.access(group.parent, os.W_OK):
            group.mkdir()
            try:
                if (group / limit).exists():
                    (group / limit).write_text(value)
                    yield group / "cgroup.procs"
                    return
            finally:
                group.rmdir()
    pytest.skip("cannot make a cgroup with a CPU quota")
