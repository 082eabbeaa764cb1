"""Drives the built command as a user would."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import cgroups
import pytest

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT.parent / "shared" / "samples"
RELEASED = ROOT / "tests" / "released"
RECORDED = ROOT / "tests" / "recorded"
BUILT = ROOT / "build" / "release" / "tests"
PYTHON = sys.executable
OTHER_RUNTIME = Path(sys.prefix, "lib", "libonnxruntime.so")  # This is older than the runtime that Python imports.
recorded = pytest.mark.recorded
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="needs ../shared/samples")
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


class Report(dict):
    @property
    def verdict(self):
        return self["verdict"]["cause"], self["verdict"]["target"]

    @property
    def stages(self):
        return {stage["name"]: stage for stage in self["stages"]}

    @property
    def channels(self):
        return {channel["name"]: channel for channel in self["channels"]}

    @property
    def causes(self):
        return [finding["cause"] for finding in self["findings"]]

    @property
    def unseen(self):
        return "\n".join(self["quality"]["unseen"])


class Stallwatch:
    # Whether the runs were made on idle cores. Only then may a test assert a share, a speed or a verdict on them.
    is_recorded = False

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "runs"
        self.command = os.environ.get("STALLWATCH_UNDER_TEST", "stallwatch")
        self.env = {**os.environ, "STALLWATCH_HOME": str(self.home), "PYTHONPATH": str(ROOT / "tests" / "jobs")}
        self._started = []

    def __call__(self, *words, **options):
        return self.bare(self.command, *words, **options)

    def bare(self, *command, **options):
        options = {"env": self.env, "cwd": self.folder, "text": True, "timeout": 400, "input": "", **options}
        return subprocess.run(command, capture_output=True, **options)

    def script(self, source, name="job.py"):
        path = self.folder / name
        path.write_text(textwrap.dedent(source))
        return str(path)

    def capture(self, action, *inputs):
        """Calls `action`, which makes runs by other means than one `run` and returns something that JSON can hold.

        A recorded test gets the stored runs and result instead, as long as its scripts and `inputs` are the same.
        """
        return action()

    def run_inside(self, cgroup, *command, options=()):
        """Runs the command in one of tests/cgroups.py, and returns its exit status."""

        def run():
            with cgroup() as members:
                variables = self.env | {"CGROUP": str(members)}
                return self("run", *options, "--", *cgroups.JOIN, *command, env=variables).returncode

        return self.capture(run, *options, *command)

    def report(self, *words):
        result = self("report", "--json", *words)
        assert result.returncode == 0, result.stderr
        return Report(json.loads(result.stdout))

    def report_once(self, condition):
        eventually(lambda: condition(self.report()))
        return self.report()

    def record_command(self, *command, options=()):
        result = self("run", "--quiet", *options, "--", *command)
        assert (result.returncode, result.stderr or "") == (0, "")
        report = self.report()
        assert "hook" not in report.unseen.replace("has no hooks", ""), report.unseen
        return report

    def record(self, source, *arguments, options=()):
        return self.record_command(PYTHON, self.script(source), *arguments, options=options)

    def record_until(self, source, condition):
        """Starts a job as `start` does, and stops it once its live report meets the condition."""

        def run():
            launcher = self.start(source)
            name = self.report_once(condition)["run"]["name"]
            assert launcher.poll() is None
            assert self("stop", name).returncode == 0
            launcher.wait()

        self.capture(run, source)
        return self.report()

    def same_as_bare(self, *command, **options):
        """Returns what the job did, having checked that it does just that when watched."""
        bare = self.bare(*command, **options)
        watched = self("run", "--quiet", "--", *command, **options)
        assert (watched.returncode, watched.stdout, watched.stderr) == (bare.returncode, bare.stdout, bare.stderr)
        return bare

    def start(self, source, *options):
        """Starts a job that prints its pid when it is ready. The launcher leads a process group of its own."""
        pipe = subprocess.PIPE
        command = [self.command, "run", *options, "--", PYTHON, "-u", self.script(source)]
        launcher = subprocess.Popen(
            command, env=self.env, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, text=True, process_group=0
        )
        self._started.append(launcher)
        launcher.job = int(launcher.stdout.readline())
        children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        (launcher.recorder,) = (
            int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text() == "sw-recorder\n"
        )
        return launcher

    def clean_up(self):
        for launcher in self._started:
            if launcher.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(launcher.pid, signal.SIGKILL)
            launcher.wait()


def state_of(pid):
    """Returns the process's state letter from /proc, or X once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "X"


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


@functools.cache
def other_pythons():
    """Returns the Python interpreters that pyenv, the system and `./dev soak` provide, keyed by version."""
    found = {}
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    newest = ROOT.glob(".dev/python/bin/python")
    for python in [*newest, *versions.glob("*/bin/python"), *Path("/usr/bin").glob("python3")]:
        version = subprocess.check_output(
            [python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"], text=True
        )
        found[version.strip()] = python
    return dict(sorted(found.items()))
