"""stallwatch.record(), stallwatch.report() and %%stallwatch."""

import dataclasses
import json
import math

import pytest
from jupyter_client.manager import start_new_kernel
from pytest import approx  # noqa: PT013
from support import PYTHON, eventually, recorded

import stallwatch


@recorded(live=True)
def test_each_block_is_a_run_of_its_own_that_holds_nothing_from_outside_it(sw):
    script = sw.script("""
        import os, subprocess, sys, time, stallwatch
        def count():
            sum(range(50_000_000))
        variables = dict(os.environ)
        count()
        with stallwatch.record("first", price=2, quiet=True) as run:
            for _ in range(50):
                time.sleep(0.01)
                stallwatch.step()
            subprocess.run([sys.executable, "-c", "import stallwatch; stallwatch.log(child=1)"])
            with stallwatch.record() as inner:
                assert inner == run
        stallwatch.step(), count()
        assert (dict(os.environ), stallwatch.recording(), run.report().throughput.count) == (variables, False, 50)
        with stallwatch.record("second"):
            count()
            raise KeyError("lost")
    """)

    def run():
        done = sw.bare(PYTHON, script)
        assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "KeyError: 'lost'")
        assert sw("report", "second").stdout in done.stderr

    sw.capture(run)
    first, second = sw.report("first"), sw.report("second")
    assert (first["run"]["state"], first["cost"]["usd_per_hour"], first["metrics"]["child"]["last"]) == (
        "finished",
        2,
        1,
    )
    assert (second["run"]["state"], second["throughput"], second["quality"]["dropped_events"]) == ("failed", None, 0)
    assert second.stages["main"]["hot_lines"][0]["function"] == "count"
    assert "KeyError: lost" in second["messages"][-1]["text"]
    if sw.is_recorded:
        assert first.stages["main"]["cpu_share"] < 0.4
        assert second.stages["main"]["cpu_share"] == approx(1, abs=0.2)
        assert sw("report", "second").stdout.startswith("The job failed: KeyError: lost")


def test_each_recording_tells_of_a_limit_that_the_process_has_passed(sw):
    script = sw.script("""
        import stallwatch
        from concurrent.futures import ThreadPoolExecutor
        for name in ("first", "second"):
            with stallwatch.record(name, quiet=True), ThreadPoolExecutor(1) as pool:
                for number in range(1010):
                    exec(f"def f{number}(): pass\\npool.submit(f{number}).result()")
    """)
    assert sw.bare(PYTHON, script).returncode == 0
    assert ["past the first 1,000" in sw.report(name).unseen for name in ("first", "second")] == [True, True]


def test_a_process_that_is_killed_in_a_block_leaves_a_run_that_opens(sw):
    script = sw.script("""
        import os, stallwatch
        with stallwatch.record("cut"):
            stallwatch.log(last=7)
            os.kill(os.getpid(), 9)
    """)
    assert sw.bare(PYTHON, script).returncode == -9
    eventually(lambda: sw.report()["run"]["state"] == "lost")
    assert sw.report()["metrics"]["last"]["last"] == 7


def test_the_typed_report_has_every_key_of_the_json(sw, monkeypatch):
    report = sw.record(
        "import stallwatch; stallwatch.step(); stallwatch.log(spike=float('inf'))", options=["--price", "1"]
    )
    monkeypatch.setenv("STALLWATCH_HOME", str(sw.home))
    typed = stallwatch.report()
    assert typed.metrics["spike"].last == math.inf
    assert json.loads(json.dumps(dataclasses.asdict(typed)).replace("Infinity", '"inf"')) == report
    with pytest.raises(stallwatch.Error, match="no run is named 'absent'"):
        stallwatch.report("absent")
    with pytest.raises(stallwatch.Error, match="invalid run name"), stallwatch.record("a\nb"):
        pass


def run_cells(sw):
    manager, client = start_new_kernel(env=sw.env, cwd=sw.folder, startup_timeout=300)

    def execute(cell):
        shown = []
        reply = client.execute_interactive(
            cell, output_hook=lambda message: shown.append(message["content"]), timeout=300
        )
        return reply["content"]["status"], "".join(
            each.get("text") or "".join(each.get("traceback", ())) for each in shown
        )

    try:
        setup = "from parts import *\nmodel = Model()\noptimizer = sgd(model)\n%load_ext stallwatch"
        assert execute(setup)[0] == "ok"
        loop = "def fetch(index):\n time.sleep({})\nfor batch in loader(30, fetch, num_workers=1):\n"
        loop += " last = step(model, optimizer, batch)"
        for name, delay_s in (("slow", 0.02), ("fast", 0)):
            status, shown = execute(f"%%stallwatch --name {name}\n" + loop.format(delay_s))
            assert (status, sw("report", name).stdout in shown) == ("ok", True), shown
        assert execute("print(type(last).__name__)") == ("ok", "float\n")
        status, shown = execute("%%stallwatch --name broken\n1 / 0")
        assert (status, shown.count("Traceback"), "failed" in shown) == ("error", 1, True)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@recorded(live=True)
def test_the_cell_magic_in_a_real_kernel(sw):
    sw.capture(lambda: run_cells(sw))
    assert [sw.report(name)["training"]["steps"] for name in ("slow", "fast")] == [30, 30]
    assert "torch" in sw.report("fast")["quality"]["hooks"]
    if sw.is_recorded:
        slow, fast = (" ".join(sw("report", name).stdout.split()) for name in ("slow", "fast"))
        assert "Training waits for its input" in slow
        assert "% in fetch" in slow
        assert "Unchecked" in fast
