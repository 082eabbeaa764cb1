"""Tests which line a stage spends its time on, and each thread's last stack."""

import json

import pytest
from support import PYTHON, eventually, other_pythons, recorded

HOOKED = {version: path for version, path in other_pythons().items() if tuple(map(int, version.split("."))) >= (3, 10)}

MIXED_LOOP = """\
    import hashlib, json, time
    def größe(block=bytes(1 << 22)):
        return hashlib.sha256(block)
    def loop():
        spent = [0, 0, 0]
        while sum(spent) < 4:
            began = time.perf_counter()
            for _ in range(150_000): pass
            first = time.perf_counter()
            größe()
            second = time.perf_counter()
            time.sleep(0.002)
            third = time.perf_counter()
            spent = [spent[0] + first - began, spent[1] + second - first, spent[2] + third - second]
        print(json.dumps([each / sum(spent) for each in spent]))
    loop()
"""


PLACES = [(8, "loop"), (3, "größe"), (12, "loop")]


def hot_lines(report):
    return {(each["line"], each["function"]): each for each in report.stages["main"]["hot_lines"] or []}


def check_shares(sw, python):
    result = sw("run", "--", python, sw.script(MIXED_LOOP, "解码.py"))
    found = hot_lines(sw.report())
    assert [found[place]["share"] for place in PLACES] == pytest.approx(json.loads(result.stdout), abs=0.2)
    assert "解码.py:" in sw("report", "--full").stdout


@recorded
def test_lines_that_hold_the_gil_release_it_or_sleep_have_their_true_shares(sw):
    check_shares(sw, PYTHON)


@pytest.mark.soak
@pytest.mark.parametrize("python", HOOKED.values(), ids=list(HOOKED))
def test_the_shares_are_true_in_other_pythons(sw, python):
    check_shares(sw, python)


@pytest.mark.parametrize("python", [PYTHON, *HOOKED.values()], ids=["own", *HOOKED])
def test_lines_that_hold_the_gil_release_it_or_sleep_are_all_found(sw, python):
    endless = sw.script(MIXED_LOOP.replace("sum(spent) < 4", "True"), "解码.py")
    assert sw("run", "--detach", "--name", "mixed", "--", python, endless).returncode == 0
    try:
        eventually(lambda: "main" in (report := sw.report()).stages and hot_lines(report).keys() >= set(PLACES))
    finally:
        sw("stop", "mixed")
    assert {each["file"] for place, each in hot_lines(sw.report()).items() if place in PLACES} == {endless}


@recorded(live=True)
def test_a_workers_line_is_the_users_own_with_the_library_inside(sw):
    report = sw.record("""\
        import fractions, multiprocessing
        def augment(_, terms=(7**40_000, 11**30_000)):
            fractions.Fraction(*terms)
        with multiprocessing.Pool(1) as pool:
            pool.map(augment, range(100))
    """)
    hottest = report.stages["augment"]["hot_lines"][0]
    assert (hottest["line"], hottest["function"]) == (3, "augment")
    assert hottest["inside"].endswith(" in fractions.py")
    if sw.is_recorded:
        assert report.stages["main"]["hot_lines"] is None, "it only waits"


def test_a_comprehension_counts_to_the_function_that_it_is_in(sw):
    report = sw.record("def count():\n    return sum(each % 7 for each in range(30_000_000))\ncount()")
    assert [each["function"] for each in report.stages["main"]["hot_lines"] if each["line"] == 2] == ["count"]


def test_when_all_the_code_is_in_a_package_the_line_is_there(sw):
    (sw.folder / "site-packages" / "tool").mkdir(parents=True)
    sw.script("import work\nwork.python_work(1)\n", "site-packages/tool/__main__.py")
    (sw.folder / "site-packages" / "work.py").write_text("import time\ndef python_work(seconds): time.sleep(seconds)\n")
    sw.env["PYTHONPATH"] = str(sw.folder / "site-packages")
    hottest = sw.record_command(PYTHON, "-m", "tool").stages["main"]["hot_lines"][0]
    assert hottest["file"].endswith("tool/__main__.py")
    assert (hottest["line"], hottest["inside"]) == (2, "python_work in work.py")


def test_stacks_shows_where_a_deadlocked_job_stands(sw):
    sw.start("""\
        import os, queue, threading, time
        def consume():
            queue.Queue().get()
        def brief():
            time.sleep(0.3)
        print(os.getpid())
        threads = [threading.Thread(target=each) for each in (brief, consume, consume)]
        [thread.start() for thread in threads]
        threads[-1].join()
    """)
    eventually(lambda: "and 1 more" in (shown := sw("stacks").stdout) and "brief" not in shown)
    marked = [line for line in sw("stacks").stdout.splitlines() if line.startswith("▶")]
    assert marked == [f"▶ consume  {sw.folder}/job.py:3", f"▶ <module>  {sw.folder}/job.py:9"]


@recorded
def test_the_flame_graph_has_a_profile_for_each_working_stage(sw):
    sw.record("from work import *; chain(decoding=nap)")
    graph = json.loads(sw("export", "--to", "Speedscope", "-o", "-").stdout)
    (decode,) = (profile for profile in graph["profiles"] if profile["name"] == "decode")
    heaviest, _ = max(zip(decode["samples"], decode["weights"], strict=True), key=lambda pair: pair[1])
    assert [graph["shared"]["frames"][frame]["name"] for frame in heaviest][-3:] == ["run", "decode", "nap"]
    assert decode["endValue"] == pytest.approx(sum(decode["weights"]))
    assert decode["endValue"] > 1


@recorded(live=True)
def test_without_stacks_there_are_none(sw):
    report = sw.record("from work import *; chain(decoding=nap, items=50)", options=["--without", "stacks"])
    assert report.stages["decode"]["hot_lines"] is None
    assert "--without stacks" in sw("stacks").stderr
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "decode")
