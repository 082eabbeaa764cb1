import http.server
import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest
from support import PYTHON, eventually, state_of

import stallwatch

STEPS = """\
    import os, signal, subprocess, stallwatch, sys, time
    def steps(count, loss=1.0):
        for _ in range(count):
            time.sleep(0.02)
            stallwatch.log(loss=loss)
            stallwatch.step()
"""


def guarded(sw, source, *options):
    return sw("run", *options, "--", PYTHON, "-u", sw.script(STEPS + source))


def test_a_job_that_spins_without_progress_is_warned_of_then_ended_with_its_children(sw):
    source = """\
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    print(child.pid)
    def stuck():
        while True:
            pass
    for number in range(100):
        stallwatch.step()
        if number == 20:
            stuck()
    """
    result = guarded(sw, source, "--stop-if", "HANG=2s", "--notify", 'echo "$STALLWATCH_EVENT" >>told')
    assert result.returncode == 124
    assert result.stderr.index("if this continues") < result.stderr.index("stopping the job: no progress for")
    assert state_of(int(result.stdout)) in "XZ"
    assert (sw.folder / "told").read_text().split()[-2:] == ["warning", "stop"]
    report = sw.report()
    assert report["run"]["state"] == "stopped"
    assert "stuck" in json.dumps(report["stacks"])


def test_an_alert_tells_a_webhook_and_stops_nothing(sw):
    told = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            told.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            (sw.folder / "told").touch()
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        sw.env["STALLWATCH_NOTIFY"] = f"http://127.0.0.1:{server.server_port}/hook/T0KEN"
        result = guarded(
            sw, "    while not os.path.exists('told'): steps(1, float('nan'))", "--alert-if", "nan", "--name", "sick"
        )
    assert (result.returncode, sw.report()["run"]["state"]) == (0, "finished")
    ((path, body),) = told
    assert (path, body["event"], body["run"]) == ("/hook/T0KEN", "alert", "sick")
    assert "not finite" in body["text"]
    assert "T0KEN" not in result.stderr + json.dumps(sw.report())


def test_one_bad_loss_is_let_pass_and_a_lasting_one_is_not(sw):
    source = "    steps(1, float('inf')); steps(40); print('recovered'); steps(10**6, float('nan'))"
    result = guarded(sw, source, "--stop-if", "nan")
    assert (result.returncode, result.stdout) == (124, "recovered\n")


def test_an_upload_through_a_socket_is_no_hang(sw):
    source = """\
    import socket
    server = socket.create_server(("127.0.0.1", 0))
    near, (far, _) = socket.create_connection(server.getsockname()), server.accept()
    for number in range(90):
        if number < 10:
            stallwatch.step()
        near.sendall(bytes(50_000))
        far.recv(50_000, socket.MSG_WAITALL)
        time.sleep(0.05)
    """
    result = guarded(sw, source, "--stop-if", "hang=2s")
    assert (result.returncode, "no progress" in result.stderr) == (0, False)


def test_polling_the_machine_is_no_progress(sw):
    source = """\
    for number in range(10**6):
        if number < 10:
            stallwatch.step()
        open(sys.executable, "rb").read(100_000)
        time.sleep(0.05)
    """
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 124


def test_steps_through_another_copy_of_the_package_arm_the_rule(sw):
    shutil.copytree(Path(stallwatch.__file__).parent, sw.folder / "stallwatch", ignore=shutil.ignore_patterns("lib"))
    source = """\
    assert stallwatch.__file__.startswith(os.getcwd())
    for number in range(100):
        stallwatch.step()
        time.sleep(90 if number == 10 else 0)
    """
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 124


def test_a_job_outside_its_loop_gets_an_alert_that_says_why_it_is_spared(sw):
    source = """\
    steps(10)
    while not os.path.exists("told") or "not inside a loop" not in open("told").read():
        time.sleep(0.05)
    """
    result = guarded(sw, source, "--stop-if", "hang=1s", "--notify", 'echo "$STALLWATCH_EVENT $STALLWATCH_TEXT" >>told')
    assert result.returncode == 0
    assert (sw.folder / "told").read_text().splitlines()[-1].startswith("alert ")


def test_a_job_that_waits_for_its_standard_input_is_spared(sw):
    source = """\
    import os, stallwatch, sys
    print(os.getpid())
    for line in sys.stdin:
        stallwatch.step()
    """
    launcher = sw.start(source, "--stop-if", "hang=1s")
    print("a\nb\nc", file=launcher.stdin, flush=True)
    assert any("is waiting for something outside the job" in line for line in launcher.stderr)
    launcher.stdin.close()
    assert launcher.wait() == 0


def test_a_rank_that_waits_is_stopped_only_once_the_other_host_waits_too(sw):
    rank = """\
    import ctypes, os, time, torch
    print(os.getpid())
    while os.environ["RANK"] == "1" and not os.path.exists("start"):
        sum(range(10**5))
    weight = torch.nn.Parameter(torch.ones(()))
    optimizer = torch.optim.SGD([weight], 0.1)
    for step in range(10**6):
        weight.square().backward()
        optimizer.step()
        time.sleep(0.02)
        if step > 5 and (os.environ["RANK"] == "0" or os.path.exists("stick")):
            # A collective waits in native code, with a long time-out.
            deadline = (ctypes.c_long * 2)(int(time.time()) + 10**6, 0)
            ctypes.CDLL(None).sem_timedwait(ctypes.create_string_buffer(64), deadline)
    """
    hosts = []
    for number in ("0", "1"):
        sw.env.update(RANK=number, WORLD_SIZE="2")
        hosts.append(sw.start(rank, "--join", "pair", "--stop-if", "hang=2s"))
    assert any("ranks on other hosts" in line for line in hosts[0].stderr)
    (sw.folder / "start").touch()
    sw.report_once(lambda report: len(report["training"]["by_rank"]) == 2)
    assert [host.poll() for host in hosts] == [None, None]
    (sw.folder / "stick").touch()
    assert [host.wait() for host in hosts] == [124, 124]
    assert not list(sw.home.glob("*/*.stalled"))


def test_a_rule_with_no_signal_says_so_and_stops_nothing(sw):
    job = ("sh", "-c", "touch told; until [ $(wc -l <told) = 2 ]; do sleep 0.1; done")
    result = sw("run", "--stop-if", "hang=1s", "--stop-if", "idle_gpu=1s", "--notify", "echo >>told", "--", *job)
    assert (result.returncode, result.stderr.count("is not active yet")) == (0, 2)


def test_a_cost_cap_asks_for_a_checkpoint_first(sw):
    job = ("sh", "-c", "trap 'echo saved' USR1; sleep 1000 & while :; do wait; done")
    result = sw("run", "--price", "3600", "--max-cost", "$3", "--checkpoint-signal", "SIGUSR1", "--", *job)
    assert (result.returncode, result.stdout) == (124, "saved\n")
    report = sw.report()
    assert report["run"]["outcome"] == "stopped: it reached --max-cost $3.00"
    assert 3 <= report["cost"]["spent_usd"] == pytest.approx(report["run"]["wall_s"], rel=0.01)


def test_a_job_that_begins_to_step_after_the_warning_is_still_asked_for_a_checkpoint(sw):
    source = """\
    signal.signal(signal.SIGUSR1, lambda *_: steps(1000))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(open(os.environ["STALLWATCH_CHECKPOINT"]).read() + " asked"))
    time.sleep(100)
    """
    assert "0 asked" in guarded(sw, source, "--max-time", "10s", "--checkpoint-signal", "USR1").stderr


@pytest.mark.parametrize("victim", ["recorder", "pid"], ids=["recorder", "launcher"])
def test_a_cap_holds_when_one_of_our_processes_is_killed(sw, victim):
    launcher = sw.start("import os, time; print(os.getpid()); time.sleep(100)", "--max-time", "5s")
    os.kill(getattr(launcher, victim), signal.SIGKILL)
    eventually(lambda: state_of(launcher.job) in "XZ")
    assert "--max-time" in sw.report_once(lambda report: report["run"]["state"] == "stopped")["run"]["outcome"]


def test_a_cap_holds_when_nothing_can_be_recorded(sw):
    sw.env["STALLWATCH_HOME"] = os.devnull
    assert sw("run", "--max-time", "0.3s", "--", "sleep", "100").returncode == 124


def test_keep_lifts_a_cap(sw):
    job = ("sh", "-c", f"{sw.command} keep long && sleep 4")
    assert sw("run", "--max-time", "3s", "--name", "long", "--", *job).returncode == 0


def test_a_rule_that_trips_on_one_host_ends_the_others(sw):
    other = sw.start("import os, time; print(os.getpid()); time.sleep(100)", "--join", "pair")
    assert guarded(sw, "    steps(10**6, float('nan'))", "--join", "pair", "--stop-if", "nan").returncode == 124
    assert other.wait() == 124


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--stop-if", "hang"], "hang=DURATION"),
        (["--alert-if", "slow=3m"], "not 'slow=3m'"),
        (["--max-cost", "5"], "--price"),
        (["--max-time", "0"], "greater than zero"),
        (["--checkpoint-signal", "USR1"], "before a limit"),
        (["--max-time", "1h", "--checkpoint-signal", "KILL"], "not 'KILL'"),
        (["--dry-run"], "--on TARGET"),
    ],
)
def test_a_bad_order_starts_no_job(sw, words, complaint):
    result = sw("run", *words, "--", "echo", "ran")
    assert (result.returncode, result.stdout, complaint in result.stderr) == (2, "", True)
