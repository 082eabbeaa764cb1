"""`run --detach`, `logs` and `stop`."""

import os
import signal
import subprocess

import pytest
from support import PYTHON, eventually, state_of

STUBBORN = """
    import os, signal, subprocess, sys, time
    def save(*_):
        print("saved")
        sys.exit(3)
    signal.signal(signal.SIGTERM, save)
    print(os.getpid(), subprocess.Popen(["sleep", "100"], start_new_session=True).pid)
    time.sleep(100)
"""


def test_a_detached_job_runs_on_and_stop_ends_its_tree_politely(sw):
    started = sw("run", "--detach", "--name", "far", "--", PYTHON, sw.script(STUBBORN))
    assert (started.returncode, started.stdout) == (0, "far\n")
    follower = subprocess.Popen([sw.command, "logs", "far", "-f"], env=sw.env, stdout=subprocess.PIPE, text=True)
    pids = follower.stdout.readline().split()
    assert os.getsid(int(pids[0])) != os.getsid(0)
    assert sw.report()["run"]["state"] == "running"
    assert sw("stop", "far").returncode == 0
    assert follower.communicate(timeout=20)[0].startswith("saved\n")
    eventually(lambda: all(state_of(pid) in "XZ" for pid in pids))
    assert (sw.report()["run"]["state"], sw.report()["run"]["exit_code"]) == ("stopped", 3)
    assert "stopped: on request" in sw("logs").stdout
    assert (sw.home / "far").stat().st_mode & 0o077 == 0
    again = sw("stop", "far")
    assert (again.returncode, again.stderr) == (1, "stallwatch: far is not running\n")
    assert sw("rm", "far").returncode == 0
    assert list(sw.home.iterdir()) == []


def test_a_detached_job_that_cannot_start_says_so_and_leaves_nothing(sw):
    started = sw("run", "--detach", "--", "no-such-program")
    assert (started.returncode, started.stdout) == (127, "")
    assert "command not found" in started.stderr
    assert list(sw.home.iterdir()) == []


@pytest.mark.parametrize("launcher_lives", [True, False])
def test_a_job_in_a_terminal_can_be_stopped_too(sw, launcher_lives):
    launcher = sw.start(
        "import os, time, warnings\nwarnings.warn('careful')\nprint(os.getpid())\ntime.sleep(100)", "--name", "near"
    )
    if not launcher_lives:
        launcher.kill()
        launcher.wait()
    assert sw("stop", "near").returncode == 0
    assert launcher.wait(20) == (-signal.SIGTERM if launcher_lives else -signal.SIGKILL)
    eventually(lambda: state_of(launcher.job) in "XZ")
    assert sw.report()["run"]["state"] == "stopped"
    shown = sw("logs")
    assert "careful" in shown.stdout
    assert "was not run with --detach" in shown.stderr


def test_stopping_a_watch_leaves_the_job_alone(sw):
    with subprocess.Popen(["sleep", "100"]) as job:
        watch = subprocess.Popen([sw.command, "watch", str(job.pid), "--quiet", "--name", "seen"], env=sw.env)
        eventually(lambda: sw("stop", "seen").returncode == 0)
        assert (watch.wait(20), job.poll()) == (0, None)
        job.kill()


def test_why_a_detached_job_failed_is_in_the_dashboard_without_its_secrets(sw):
    sw("run", "--detach", "--", "sh", "-c", "echo bad token=hunter2 >&2; exit 3")
    assert "exit status 3" in sw("logs", "-f").stdout
    assert "its last output: bad token=***" in sw("top", "--once").stdout


def test_a_job_that_only_logs_has_steps_a_time_left_and_can_diverge(sw):
    source = """
        import os, time, stallwatch
        print(os.getpid())
        for step in range(10**6):
            stallwatch.log(loss=1 if step < 20 else float("nan"), step=step)
            time.sleep(0.01)
    """
    sw.start(source, "--total-steps", "100000")
    report = sw.report_once(lambda report: report["training"] and report["training"]["steps"] > 100)
    assert report["verdict"]["cause"] == "divergence"
    assert 500 < report["training"]["eta_s"] < 10_000
