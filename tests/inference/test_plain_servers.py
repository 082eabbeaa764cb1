"""Tests a standard-library HTTP server under load on loopback."""

import contextlib
import http.client
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import recorded

SERVER = """
    import contextlib, http.server, os, threading, time
    guard = {guard}

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/{version}"

        def do_GET(self):
            with guard:
                time.sleep(0.02)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    server = http.server.{kind}(("127.0.0.1", 0), Handler)
    print(os.getpid(), server.server_port, sep="\\n")
    threading.Thread(target=lambda: (input(), server.shutdown()), daemon=True).start()
    server.serve_forever(0.1)
"""


def serve(sw, clients, pause_s=0, kind="ThreadingHTTPServer", guard="contextlib.nullcontext()", version="1.0"):
    source = SERVER.format(kind=kind, guard=guard, version=version)

    def ask(port):
        count, end = 0, time.monotonic() + 2
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < end:
                connection.request("GET", "/")
                connection.getresponse().read()
                count += 1
                time.sleep(pause_s)
        return count

    def load():
        launcher = sw.start(source)
        port = int(launcher.stdout.readline())
        with ThreadPoolExecutor(clients) as pool:
            count = sum(pool.map(ask, [port] * clients))
        launcher.communicate("\n")
        return launcher.returncode, count

    status, count = sw.capture(load, source, clients, pause_s)
    report = sw.report()
    requests = report["server"]["requests"]
    assert (status, requests["count"], requests["waiting_p50_ms"]) == (0, count, None)
    assert (report["fixes"], report.unseen) == ([], "")
    return report


@recorded(live=True)
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_handlers_that_queue_at_a_lock_are_told_so(sw, version):
    report = serve(sw, 4, guard="threading.Lock()", version=version)
    assert "Handler" in report.stages
    if sw.is_recorded:
        assert report.verdict[0] == "lock"


@recorded
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_server_that_keeps_up_is_not_blamed_for_waiting(sw, version):
    report = serve(sw, 2, pause_s=0.1, version=version)
    assert (report.verdict[0], report["findings"]) == ("paced_source", [])
    assert report["server"]["requests"]["service_p50_ms"] == pytest.approx(21, abs=4)


@recorded(live=True)
def test_a_server_that_is_asked_to_end_has_not_died(sw):
    source = SERVER.format(kind="HTTPServer", guard="contextlib.nullcontext()", version="1.0")

    def serve_and_terminate():
        launcher = sw.start(source)
        port = int(launcher.stdout.readline())
        for _ in range(60):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/")
                connection.getresponse().read()
        launcher.terminate()
        launcher.wait()

    sw.capture(serve_and_terminate, source)
    report = sw.report()
    name = report["run"]["name"]
    assert (report["run"]["signal"], "killed" in report["verdict"]["summary"]) == (signal.SIGTERM, False)
    if sw.is_recorded:
        assert sw("compare", name, name, "--fail-if-slower=5").returncode == 0


@recorded(live=True)
def test_a_server_with_one_thread_is_judged_by_its_handler(sw):
    report = serve(sw, 4, kind="HTTPServer")
    if sw.is_recorded:
        assert (report.verdict, report["verdict"]["line"]["function"]) == (("stage_wait", "main"), "do_GET")
        assert "ThreadingHTTPServer" in report["verdict"]["remedy"]
