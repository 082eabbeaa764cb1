"""A user's project folder, with one target called `there`."""

import contextlib
import fcntl
import json
import os
from pathlib import Path

from daemons import kill
from support import Stallwatch, eventually


def _is_free(lock):
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


class Project(Stallwatch):
    def __init__(self, folder):
        super().__init__(folder)
        self.folder = folder / "my project"
        self.folder.mkdir()
        self.settings = {}
        self.env = {name: value for name, value in self.env.items() if "RUNPOD" not in name}

    def aim(self, **settings):
        self.settings |= settings
        lines = [f"{name} = {json.dumps(value)}" for name, value in self.settings.items()]
        (self.folder / "stallwatch.toml").write_text("\n".join(["[targets.there]", *lines, ""]))

    def aim_at_pods(self, cloud):
        self.env |= cloud.variables
        self.aim(kind="runpod", gpu="A40", image="any", timeout="15s", ssh="ssh -F /dev/null")

    def run_there(self, *words, **options):
        return self("run", "--on", "there", "--name", "job", *words, **options)

    def detach(self, *words):
        result = self.run_there("--detach", *words)
        assert (result.returncode, result.stdout) == (0, "job\n"), result.stderr

    def machine(self):
        """Reads the machine's stored state directly, so that no supervisor is started."""
        return json.loads((self.home / "job" / "remote.json").read_text())["machine"]

    def wait_for(self, **facts):
        with contextlib.suppress(AssertionError):
            eventually(lambda: facts.items() <= self.machine().items())
        assert facts.items() <= self.machine().items()

    def results(self):
        folder = self.folder / "stallwatch-results" / "job"
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def kill_supervisors(self):
        """Kills the supervisors and waits until their locks are released, which happens a moment later."""
        for lock in self.home.glob("*/remote.lock"):
            with lock.open() as file:
                eventually(lambda file=file: self._signal_supervisors() or _is_free(file))

    def _signal_supervisors(self):
        """Signals the supervisors, which it identifies by the locks that they hold in this project's runs."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                is_supervisor = (process / "comm").read_text() == "sw-supervisor\n"
                if is_supervisor and any(os.readlink(fd).startswith(f"{self.home}/") for fd in process.glob("fd/*")):
                    kill(int(process.name))

    def clean_up(self):
        self.kill_supervisors()
        super().clean_up()
