"""The `sw` fixture of a test marked `recorded`, which uses stored runs instead of starting its jobs.

A recording is a folder under tests/recorded. It holds the runs, which any command can open, and `jobs.json`, which has
an entry for each job that the test starts. docs/development.md says how to add one.
"""

import contextlib
import ctypes
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import run_files
from support import RECORDED, ROOT, Stallwatch

# A recording is rejected if other programs and the hypervisor used more cores than this on average.
MOST_FOREIGN_CORES = 0.2
ATTEMPTS = 3
PR_SET_CHILD_SUBREAPER = 36
MACHINE_PATH = re.compile(rb"(?<![\w./-])/(home|root|Users|tmp|var|mnt|opt|work|sys)/[ -~]*")


def prepare_process():
    """Sets this process up to make recordings."""
    # Remedies and predictions depend on the number of cores, so every recording is made on two.
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise pytest.UsageError("recording needs two cores")
    os.sched_setaffinity(0, cores[:2])
    # A job's orphans then become our children, and their CPU time is not taken for another program's.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def folder_of(module, function, case):
    """Returns where a test's recording is stored. `case` is the id of its parameters, if it has any."""
    slug = re.sub(r"\W+", "-", case, flags=re.ASCII).strip("-")
    if len(slug) > 48:
        slug = f"{slug[:40]}-{hashlib.sha256(case.encode()).hexdigest()[:6]}"
    name = function.removeprefix("test_") + (f".{slug}" if slug else "")
    return RECORDED / module.removeprefix("test_") / name


def machine_paths_in(path):
    return {found[0] for block in run_files.blocks_of(path) for found in MACHINE_PATH.finditer(block.payload)}


class Replaying(Stallwatch):
    """Answers `run` and `capture` from the recording. Every other command is real, and reads the stored runs."""

    is_recorded = True

    def __init__(self, folder, recording):
        super().__init__(folder)
        self.recording = recording
        self._jobs = []
        self._sources = []
        self._is_capturing = False

    def __call__(self, *words, **options):
        if words[:1] != ("run",) or self._is_capturing:
            return super().__call__(*words, **options)
        # Standard error is not stored: it has the verdict as the recording's version worded it.
        done = subprocess.CompletedProcess(words, None)

        def run():
            live = self(*words, **options)
            done.stderr = live.stderr
            return live.returncode, live.stdout

        done.returncode, done.stdout = self.capture(run, *words)
        return done

    def script(self, source, name="job.py"):
        if not self._is_capturing:
            self._sources.append(source)
        return super().script(source, name)

    def capture(self, action, *inputs):
        portable = [str(each) for each in (*self._sources, *inputs) if not os.path.isabs(str(each))]
        job = self._next_job(action, hashlib.sha256(json.dumps(portable).encode()).hexdigest()[:16])
        self._jobs.append(job)
        for run in job["runs"]:
            shutil.copytree(self.recording / run, self.home / run, copy_function=shutil.copyfile)
        return job["result"]

    def _next_job(self, _action, digest):
        index = self.recording / "jobs.json"
        jobs = json.loads(index.read_text())[len(self._jobs) :] if index.exists() else []
        if not jobs or jobs[0]["digest"] != digest:
            name = self.recording.name.partition(".")[0]
            pytest.fail(f"this job is new or has changed; record it with: ./dev record {name}", pytrace=False)
        return jobs[0]


class Recording(Replaying):
    """Runs each job for real, and then gives the test what a replay would. Nothing is stored until `keep`."""

    def __init__(self, folder, destination):
        super().__init__(folder, folder / "recording")
        self._destination = destination

    def keep(self):
        (self.recording / "jobs.json").write_text(json.dumps(self._jobs, indent=1) + "\n")
        shutil.rmtree(self._destination, ignore_errors=True)
        shutil.copytree(self.recording, self._destination)

    def _next_job(self, action, digest):
        for _ in range(ATTEMPTS):
            earlier = set(self.home.glob("*"))
            self._is_capturing = True
            result, foreign_cores = _with_foreign_cores(action)
            self._is_capturing = False
            made = sorted(set(self.home.glob("*")) - earlier)
            runs = [path for path in made if not path.name.startswith(".")]
            is_undisturbed = foreign_cores <= MOST_FOREIGN_CORES
            if is_undisturbed:
                for run in runs:
                    self._store(run)
            for path in made:
                path.unlink() if path.is_symlink() or path.is_file() else shutil.rmtree(path)
            if is_undisturbed:
                text = self._without_paths(json.dumps(result).encode())
                return {"digest": digest, "runs": [run.name for run in runs], "result": json.loads(text)}
        pytest.fail(f"other programs used {foreign_cores:.2f} cores; record on an idle machine", pytrace=False)

    def _without_paths(self, text):
        # Cached bytecode can name another environment than this one, if it was copied from there.
        text = re.sub(rb"/[\w./-]+(?=/lib/python3)", b"/env", text)
        # A subfolder must be replaced before the folder that contains it.
        folders = [self.folder, sys.prefix, ROOT, Path.home(), tempfile.gettempdir()]
        for folder, name in zip(folders, [b"/job", b"/env", b"/project", b"/user", b"/temp"], strict=True):
            text = re.sub(re.escape(os.fsencode(folder)) + rb"(?![a-z])", name, text)
        return text

    def _store(self, run):
        (self.recording / run.name).mkdir(parents=True)
        for summary in run.glob("*.summary"):
            host = "host" + summary.stem.removeprefix(socket.gethostname())
            detail_bytes = 0
            for path in (*run.glob(f"{summary.stem}.*.detail"), summary, *run.glob(f"{summary.stem}.*.trace")):
                stored = self.recording / run.name / (host + path.name.removeprefix(summary.stem))
                contents = run_files.anonymized(path, self._without_paths, host.encode(), detail_bytes)
                detail_bytes += stored.write_bytes(contents)
                assert not (paths := machine_paths_in(stored)), f"{stored.name} would hold {paths}"


def _with_foreign_cores(action):
    """Returns the action's result, and how many of our cores were busy with anything but this process's tree."""

    def foreign_seconds():
        ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = [row[1:9] for row in map(str.split, Path("/proc/stat").read_text().splitlines()) if row[0] in ours]
        busy = sum(sum(map(int, row)) - int(row[3]) - int(row[4]) for row in rows)  # Idle and iowait time are not busy.
        return busy / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])

    began, before = time.monotonic(), foreign_seconds()
    result = action()
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    # The clock ticks that the kernel counts in are too coarse to judge less than a second.
    return result, (foreign_seconds() - before) / max(time.monotonic() - began, 1)
