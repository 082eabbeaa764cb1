import http.server
import json
import os
import signal
import threading

import pytest
from support import PYTHON, eventually, state_of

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
    steps(20)
    def stuck():
        while True:
            pass
    stuck()
    """
    result = guarded(sw, source, "--stop-if", "HANG=2s", "--notify", 'echo "$STALLWATCH_EVENT" >>told')
    assert result.returncode == 124
    assert result.stderr.index("if that goes on") < result.stderr.index("stopping the job: no progress for")
    assert state_of(int(result.stdout)) in "XZ"
    assert (sw.folder / "told").read_text().split() == ["warning", "stop"]
    report = sw.report()
    assert report["run"]["state"] == "stopped"
    assert "stuck" in json.dumps(report["stacks"])


def test_an_alert_tells_a_webhook_and_stops_nothing(sw):
    told = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            told.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        sw.env["STALLWATCH_NOTIFY"] = f"http://127.0.0.1:{server.server_port}/hook/T0KEN"
        result = guarded(sw, "    steps(50, float('nan'))", "--alert-if", "nan", "--name", "sick")
    assert (result.returncode, sw.report()["run"]["state"]) == (0, "finished")
    ((path, body),) = told
    assert (path, body["event"], body["run"]) == ("/hook/T0KEN", "alert", "sick")
    assert "not finite" in body["text"]
    assert "T0KEN" not in result.stderr + json.dumps(sw.report())


def test_one_bad_loss_is_let_pass_and_a_lasting_one_is_not(sw):
    source = "    steps(1, float('inf')); steps(40); print('recovered'); steps(500, float('nan'))"
    result = guarded(sw, source, "--stop-if", "nan")
    assert (result.returncode, result.stdout) == (124, "recovered\n")


def test_an_upload_after_the_last_step_is_no_hang(sw):
    source = """\
    steps(10)
    with open(os.devnull, "wb", 0) as far:
        for _ in range(60):
            far.write(bytes(50_000))
            time.sleep(0.05)
    """
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 0


def test_an_upload_through_a_socket_is_no_hang(sw):
    source = """\
    import socket
    server = socket.create_server(("127.0.0.1", 0))
    near, (far, _) = socket.create_connection(server.getsockname()), server.accept()
    steps(10)
    for _ in range(60):
        near.sendall(bytes(20_000))
        far.recv(20_000, socket.MSG_WAITALL)
        time.sleep(0.05)
    """
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 0


def test_polling_the_machine_is_no_progress(sw):
    source = """\
    steps(10)
    for _ in range(400):
        open(sys.executable, "rb").read(100_000)
        time.sleep(0.05)
    """
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 124


@pytest.mark.parametrize(
    "source",
    [
        "steps(10); [stallwatch.log(eval_acc=1) or time.sleep(0.1) for _ in range(30)]",
        "pool = futures.ThreadPoolExecutor(2); list(pool.map(abs, range(8))); time.sleep(3)",
        "list(tqdm.trange(8)); time.sleep(3)",
    ],
    ids=["an evaluation that logs", "after a pool", "after a bar"],
)
def test_what_follows_the_work_that_was_seen_is_no_hang(sw, source):
    source = f"    import tqdm; from concurrent import futures; {source}"
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 0


def test_a_task_that_never_ends_is_a_hang(sw):
    source = "    from concurrent import futures; list(futures.ThreadPoolExecutor(2).map(time.sleep, [0, 0.1, 8]))"
    assert guarded(sw, source, "--stop-if", "hang=1s").returncode == 124


def test_a_rule_with_no_signal_says_so_and_stops_nothing(sw):
    result = sw("run", "--stop-if", "hang=1s", "--stop-if", "idle_gpu=1s", "--", "sleep", "2")
    assert (result.returncode, result.stderr.count("has nothing to go by")) == (0, 2)


def test_a_cost_cap_asks_for_a_checkpoint_first(sw):
    source = "    signal.signal(signal.SIGUSR1, lambda *_: print('saved')); steps(1000)"
    result = guarded(sw, source, "--price", "3600", "--max-cost", "$3", "--checkpoint-signal", "SIGUSR1")
    assert (result.returncode, result.stdout) == (124, "saved\n")
    report = sw.report()
    assert report["run"]["outcome"] == "stopped: it reached --max-cost $3.00"
    assert 3 <= report["cost"]["spent_usd"] < 4


def test_a_job_that_begins_to_step_after_the_warning_is_still_asked_for_a_checkpoint(sw):
    source = """\
    signal.signal(signal.SIGUSR1, lambda *_: steps(1000))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(open(os.environ["STALLWATCH_CHECKPOINT"]).read() + " asked"))
    time.sleep(100)
    """
    assert "0 asked" in guarded(sw, source, "--max-time", "6s", "--checkpoint-signal", "USR1").stderr


@pytest.mark.parametrize("victim", ["recorder", "pid"], ids=["recorder", "launcher"])
def test_a_cap_holds_when_one_of_our_processes_is_killed(sw, victim):
    launcher = sw.start("import os, time; print(os.getpid()); time.sleep(100)", "--max-time", "2s")
    os.kill(getattr(launcher, victim), signal.SIGKILL)
    eventually(lambda: state_of(launcher.job) in "XZ")
    assert "--max-time" in sw.report_once(lambda report: report["run"]["state"] == "stopped")["run"]["outcome"]


def test_a_cap_holds_when_nothing_can_be_recorded(sw):
    sw.env["STALLWATCH_HOME"] = os.devnull
    assert sw("run", "--max-time", "0.3s", "--", "sleep", "100").returncode == 124


def test_keep_lifts_a_cap(sw):
    launcher = sw.start("import os, time; print(os.getpid()); time.sleep(3)", "--max-time", "2s", "--name", "long")
    assert sw("keep", "long").returncode == 0
    assert launcher.wait() == 0


def test_a_rule_that_trips_on_one_host_ends_the_others(sw):
    other = sw.start("import os, time; print(os.getpid()); time.sleep(100)", "--join", "pair")
    assert guarded(sw, "    steps(500, float('nan'))", "--join", "pair", "--stop-if", "nan").returncode == 124
    assert other.wait(20) == 124


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--stop-if", "hang"], "hang=DURATION"),
        (["--alert-if", "slow=3m"], "not 'slow=3m'"),
        (["--max-cost", "5"], "--price"),
        (["--max-time", "0"], "more than zero"),
        (["--checkpoint-signal", "USR1"], "ahead of a cap"),
        (["--max-time", "1h", "--checkpoint-signal", "KILL"], "not 'KILL'"),
        (["--dry-run"], "--on TARGET"),
    ],
)
def test_a_bad_order_starts_no_job(sw, words, complaint):
    result = sw("run", *words, "--", "echo", "ran")
    assert (result.returncode, result.stdout, complaint in result.stderr) == (2, "", True)
