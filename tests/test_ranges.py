"""NVTX, the C ABI's markers, and their export."""

import json
import subprocess
import time

import pytest
from support import BUILT, PYTHON

FEED = """
import ctypes, os, stallwatch

class Marker(ctypes.Structure):
    _fields_ = [("id", ctypes.c_uint64), ("timestamp", ctypes.c_int64), ("name", ctypes.c_char_p),
                ("domain", ctypes.c_char_p), ("device", ctypes.c_int32), ("is_end", ctypes.c_uint8),
                ("has_device_side", ctypes.c_uint8)]

def feed(*records):
    library = ctypes.CDLL(os.path.join(os.path.dirname(stallwatch.__file__), "libstallwatch.so"))
    library.stallwatch_markers((Marker * len(records))(*records), ctypes.c_size_t(len(records)))
"""


def ranges(report):
    return {(each["domain"], each["name"], each["device"]): each for each in report["ranges"]}


def markers(sw, *words):
    done = sw("export", *words, "--to", "markers")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_an_unmodified_native_program(sw):
    sw.same_as_bare(BUILT / "ranges")
    report = sw.report()
    found = ranges(report)
    for domain, name, least_ms in [
        ("default", "outer", 10),
        ("default", "breit ü", 10),
        ("decoder", "outer", 20),
        ("decoder", "request", 10),
    ]:
        assert found[domain, name, -1]["count"] == 1
        assert least_ms <= found[domain, name, -1]["total_ms"]
    ends = {(each["domain"], each["name"]): each["timestamp"] + each["duration"] for each in markers(sw)}
    assert ends["default", "breit ü"] <= ends["default", "outer"] <= ends["decoder", "outer"] - 20_000_000
    assert {("default", "in a fork", -1), ("default", "late", -1)} <= set(found)
    assert sum(each["count"] for each in found.values() if each["name"].startswith("step ")) == 20_000
    assert found["default", "step #", -1]["count"] > 15_000
    assert report["quality"]["unpaired_ranges"] == 1
    assert len(markers(sw)) == sum(each["count"] for each in found.values())
    assert sw.record_command(BUILT / "ranges", options=["--without", "nvtx"])["ranges"] == []


def test_an_unmodified_python_program(sw):
    began = time.time_ns()
    report = sw.record("""
        import nvtx, threading, time

        @nvtx.annotate('a "quoted" step', domain="model")
        def step():
            with nvtx.annotate("inner"):
                time.sleep(0.01)

        for _ in range(5):
            step()
        request = nvtx.start_range("request", domain="server")
        threading.Thread(target=nvtx.end_range, args=(request,)).start()
    """)
    assert {key: each["count"] for key, each in ranges(report).items()} == {
        ("model", 'a "quoted" step', -1): 5,
        ("default", "inner", -1): 5,
        ("server", "request", -1): 1,
    }
    inner, outer = markers(sw)[:2]
    assert list(outer) == ["kind", "deviceId", "domain", "name", "duration", "timestamp"]
    assert (outer["kind"], outer["deviceId"], outer["domain"], outer["name"]) == (
        "Marker",
        -1,
        "model",
        'a "quoted" step',
    )
    assert began < outer["timestamp"] <= inner["timestamp"] < time.time_ns()
    assert outer["duration"] >= inner["duration"] >= 10_000_000


def test_another_vendors_records_are_paired_in_any_order_and_across_calls(sw):
    report = sw.record(
        FEED
        + """
feed((7, 5900, None, None, 3, 1, 0), (8, 1500, None, None, -1, 1, 0), (7, 2000, None, None, -1, 1, 1))
feed((7, 5000, None, None, 3, 0, 0), (8, 1100, b"host only", None, -1, 0, 0))
feed((7, 1000, b"matmul", b"ascend", -1, 0, 1), (9, 1000, b"half", None, -1, 0, 1), (9, 1200, None, None, -1, 1, 1))
"""
    )
    assert sorted(
        (each["name"], each["deviceId"], each["domain"], each["timestamp"], each["duration"]) for each in markers(sw)
    ) == [
        ("half", -1, "default", 1000, 200),
        ("host only", -1, "default", 1100, 400),
        ("matmul", -1, "ascend", 1000, 1000),
        ("matmul", 3, "ascend", 5000, 900),
    ]
    assert ranges(report)["ascend", "matmul", 3]["total_ms"] == pytest.approx(0.0009)
    assert report["quality"]["unpaired_ranges"] == 1


def test_markers_are_followed_live_each_once(sw):
    job = sw.start("""
        import os, sys, stallwatch
        print(os.getpid())
        for line in sys.stdin:
            with stallwatch.span(line.strip()):
                pass
    """)
    command = [sw.command, "export", "--to", "markers", "--follow"]
    with subprocess.Popen(command, env=sw.env, stdout=subprocess.PIPE, text=True) as follower:
        for name in ("first", "second"):
            print(name, file=job.stdin, flush=True)
            assert json.loads(follower.stdout.readline())["name"] == name
        job.communicate("last\n")
        assert [json.loads(line)["name"] for line in follower.stdout] == ["last"]
    assert follower.returncode == 0
    assert sw("export", "--to", "perfetto", "--follow").returncode == 2


def test_ranges_that_are_no_longer_on_disk_are_counted(sw):
    sw.record_command(PYTHON, "-c", "import stallwatch\nfor _ in range(70):\n  with stallwatch.span('a'): pass")
    for segment in sw.home.glob("*/*.detail"):
        segment.unlink()
    done = sw("export", "--to", "markers")
    assert (done.stdout, done.returncode) == ("", 0)
    assert "70 ranges are missing" in done.stderr
