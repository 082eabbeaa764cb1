"""`ps` and `watch`, on jobs that stallwatch did not start."""

import json
import signal
import subprocess

import pytest
from support import PYTHON, recorded

BUSY = "import time\nkept = b'x' * (80 << 20)\nprint(flush=True)\nend = time.time() + {}\nwhile time.time() < end: pass"


@pytest.fixture
def start():
    jobs = []

    def start(source, *arguments):
        jobs.append(subprocess.Popen([PYTHON, "-c", source, *arguments], stdout=subprocess.PIPE))
        jobs[-1].stdout.readline()
        return jobs[-1]

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


def test_ps_lists_a_job_without_its_secrets(sw, start):
    job = start(BUSY.format(600), "--api-key", "hunter2hunter2", "\x1b[2J")
    (listed,) = (each for each in json.loads(sw("ps", "--json").stdout) if each["pid"] == job.pid)
    assert 80 < listed["rss_mib"] < 110
    assert listed["vram_mib"] is None
    assert "hunter2" not in str(listed)
    table = sw("ps").stdout
    assert f" {job.pid} " in table
    assert "\x1b" not in table
    assert max(map(len, table.splitlines())) <= 80


@recorded(live=True)
def test_a_watch_ends_and_the_job_goes_on(sw, start):
    def watch():
        job = start(BUSY.format(600))
        done = sw("watch", str(job.pid), "--for", "1s", "--name", "peek")
        assert (done.returncode, done.stdout, job.poll()) == (0, "", None)
        job.kill()
        job.wait()

    sw.capture(watch, BUSY)
    report = sw.report("peek")
    assert report["run"]["state"] == "stopped"
    assert 80 < report["memory"]["peak_pss_mib"] < 110
    if sw.is_recorded:
        assert report.verdict[0] == "stage_cpu"
        # CPU time from before `watch` attached is not counted.
        assert report["stages"][0]["cpu_share"] == pytest.approx(1, abs=0.2)


def test_ctrl_c_ends_only_the_watch(sw, start):
    job = start("print(flush=True); import time; time.sleep(600)")
    with subprocess.Popen([sw.command, "watch", str(job.pid)], env=sw.env, stderr=subprocess.PIPE, text=True) as watch:
        assert "Ctrl-C" in watch.stderr.readline()
        watch.send_signal(signal.SIGINT)
        assert "only the watch ended" in watch.stderr.read()
    assert (watch.returncode, job.poll()) == (0, None)


def test_a_watch_ends_with_its_job(sw, start):
    job = start("print(flush=True); import time; time.sleep(600)")
    with subprocess.Popen([sw.command, "watch", str(job.pid)], env=sw.env, stderr=subprocess.PIPE, text=True) as watch:
        assert "Ctrl-C" in watch.stderr.readline()
        job.kill()
        watch.communicate()
    assert watch.returncode == 0
    run = sw.report()["run"]
    assert (run["state"], run["exit_code"]) == ("finished", None)


@pytest.mark.parametrize("pid", ["train.py", "0", "99999999"])
def test_what_is_no_process_is_refused(sw, pid):
    done = sw("watch", pid)
    assert done.returncode == 2
    assert "stallwatch ps" in done.stderr
