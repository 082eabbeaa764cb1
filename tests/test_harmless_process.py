"""Streams, status and signals are the job's own."""

import os
import signal
import subprocess

import pexpect
import pytest
from support import PYTHON, eventually, state_of

COUNTS_SIGNALS = """
    import os, select, signal, sys
    # The kernel merges two signals that come at once, but this descriptor is quick enough to get both.
    wake, woken = os.pipe()
    os.set_blocking(woken, False)
    signal.set_wakeup_fd(woken)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.write(1, b"got %d\\n" % number))
    print(os.getpid(), flush=True)
    # Python runs no handler for a signal that comes just before a call blocks, so this one does not block for long.
    while not select.select([0], [], [], 0.05)[0]:
        pass
    print("in all", len(os.read(wake, 99)), flush=True)
    sys.exit(7)
"""


@pytest.fixture
def terminal(sw):
    opened = []

    def spawn(*command):
        opened.append(
            pexpect.spawn(
                command[0],
                list(command[1:]),
                env={**sw.env, "PS1": "ready> ", "TERM": "xterm"},
                timeout=90,
                encoding="utf-8",
            )
        )
        return opened[-1]

    yield spawn
    for each in opened:
        each.close(force=True)


def test_the_streams_carry_the_same_bytes(sw):
    job = (
        "import sys; data = sys.stdin.buffer.read(); sys.stdout.buffer.write(data); sys.stderr.buffer.write(data[::-1])"
    )
    data = bytes(range(256)) * 1000
    assert sw.same_as_bare(PYTHON, "-c", job, input=data, text=False).stdout == data


def test_the_verdict_goes_to_stderr(sw):
    result = sw("run", "--", "echo", "out")
    assert result.stdout == "out\n"
    assert "No verdict" in result.stderr


def test_arguments_arrive_as_typed(sw):
    words = ["", "a b", "--", "--name", "-h", "[x,y]", "++", "run", os.fsdecode(b"\xff")]
    sw.same_as_bare(PYTHON, "-c", "import sys; print(ascii(sys.argv))", *words)
    assert sw("run", "--quiet", "echo", "--name", "report", "--", "[a,b]", "-h").stdout == "--name report -- [a,b] -h\n"


def test_the_job_inherits_the_same_descriptors_mask_and_dispositions(sw):
    def set_up():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    sw.same_as_bare("grep", "-E", "^(SigBlk|SigIgn|Umask)", "/proc/self/status", preexec_fn=set_up)
    sw.same_as_bare(PYTHON, "-c", "import os, queue; queue.Queue().put(1); print(os.listdir('/proc/self/fd'))")
    sw.same_as_bare("sh", "-c", "ls /proc/$$/fd >&2", preexec_fn=lambda: os.closerange(0, 2))


@pytest.mark.parametrize("status", [0, 1, 2, 124, 255])
def test_the_exit_status_is_the_jobs(sw, status):
    assert sw.same_as_bare("sh", "-c", f"exit {status}").returncode == status
    assert sw.report()["run"]["exit_code"] == status


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV", "INT", "PIPE"])
def test_death_by_a_signal_is_passed_up(sw, name):
    number = getattr(signal, f"SIG{name}")
    assert sw.same_as_bare("sh", "-c", f"ulimit -c 0; kill -{name} $$").returncode == -number
    run = sw.report()["run"]
    assert (run["state"], run["signal"], run["exit_code"]) == ("killed", number, None)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the launcher", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_job_once_and_the_launcher_waits(sw, send, number):
    launcher = sw.start(COUNTS_SIGNALS, "--quiet")
    send(launcher.pid, number)
    assert launcher.stdout.readline() == f"got {number}\n"
    with pytest.raises(subprocess.TimeoutExpired):
        launcher.wait(0.2)
    assert launcher.communicate("\n")[0] == "in all 1\n"
    assert launcher.returncode == 7


def test_ctrl_c_is_delivered_once(sw, terminal):
    job = terminal(sw.command, "run", "--", PYTHON, sw.script(COUNTS_SIGNALS))
    job.expect(r"\d+\r\n")
    job.sendintr()
    job.expect("got 2")
    assert job.expect(["got 2", pexpect.TIMEOUT], timeout=0.3) == 1
    job.sendline()
    job.expect("in all 1")
    job.expect("failed with exit status 7")


def test_ctrl_z_stops_the_job_and_fg_resumes_it(sw, terminal):
    script = sw.script("import os; print('pid', os.getpid()); print('read', input().upper())")
    shell = terminal("bash", "--norc", "-i")
    shell.sendline(f"{sw.command} run --quiet -- {PYTHON} {script}")
    shell.expect(r"pid (\d+)\r")
    job = int(shell.match[1])
    for _ in range(2):
        shell.sendcontrol("z")
        shell.expect(r"Stopped  ")
        assert state_of(job) == "T"
        shell.sendline("fg")
        eventually(lambda: state_of(job) != "T")
    shell.sendline("again")
    shell.expect("read AGAIN")
    shell.sendline("echo status $?")
    shell.expect("status 0")


def test_a_job_that_is_stopped_and_continued_directly_still_finishes(sw):
    launcher = sw.start("import os; print(os.getpid()); input()", "--quiet")
    os.kill(launcher.job, signal.SIGSTOP)
    eventually(lambda: state_of(launcher.pid) == "T")
    os.kill(launcher.job, signal.SIGCONT)
    launcher.communicate("\n", timeout=90)
    assert launcher.returncode == 0


def test_a_terminal_stays_a_terminal_and_pdb_has_its_history(sw, terminal):
    script = sw.script(
        "import os\nprint([os.isatty(fd) for fd in range(3)], os.get_terminal_size())\nbreakpoint()\npass"
    )
    job = terminal(sw.command, "run", "--", PYTHON, script)
    job.expect_exact("[True, True, True] os.terminal_size(columns=80, lines=24)")
    job.expect_exact("(Pdb) ")
    job.sendline("6 * 7")
    job.expect("42")
    job.expect_exact("(Pdb) ")
    job.sendline("\x1b[A0")  # This sends the up arrow and then a digit.
    job.expect("420")
    job.sendline("c")
    job.expect("finished")


def test_a_pipe_closes_when_the_job_closes_it(sw):
    launcher = sw.start("import os; print(os.getpid()); os.close(1); input()", "--quiet")
    assert launcher.stdout.read() == ""
    assert launcher.poll() is None


def test_a_trial_ends_the_whole_tree_and_exits_with_0(sw):
    launcher = sw.start(
        """
        import os, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        orphan = int(subprocess.check_output("setsid sleep 100 > /dev/null & echo $!", shell=True))
        print(os.getpid())
        print(orphan)
        time.sleep(100)
        """,
        "--for=3s",
    )
    child = int(launcher.stdout.readline())
    verdict = launcher.communicate()[1]
    assert sw("report").stdout.splitlines()[0] in verdict
    assert "main" in sw.report().stages
    assert launcher.returncode == 0
    eventually(lambda: {state_of(launcher.job), state_of(child)} <= {"X", "Z"})
    assert sw.report()["run"]["state"] == "stopped"


def test_a_job_that_ends_before_its_trial_keeps_its_status(sw):
    assert sw("run", "--for", "1m", "--", "sh", "-c", "exit 3").returncode == 3


def test_disabling_leaves_the_job_alone(sw):
    sw.env["STALLWATCH_DISABLE"] = "1"
    sw.same_as_bare("env")
    assert not sw.home.exists()
