"""Predictions, their money, and the cases in which none is made."""

import json

import pytest
from support import PYTHON, RECORDED, recorded

CHAIN = """\
    import sys, time, work
    work.chain(lambda: time.sleep(0.007), lambda: time.sleep(0.04), items=48, replicas=int(sys.argv[1]))
"""
STARVED = next(RECORDED.glob("accuracy/starved_source-*[0-9]"))


def whatif(sw, *words):
    result = sw("whatif", "--json", *words)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@recorded
def test_a_prediction_its_money_and_what_the_change_gave(sw):
    report = sw.record(CHAIN, "1", options=["--price", "3600", "--name", "one"])
    best = report["fixes"][0]
    threads = int(best["change"].removeprefix("decode.replicas="))
    assert 4 <= threads <= 8
    assert best["wording"] == f"{threads} threads for decode instead of 1"
    read_ms, decode_ms = (report.stages[name]["busy_ms_per_item"] for name in ("read", "decode"))
    assert best["speedup"] == pytest.approx(decode_ms / read_ms, rel=0.2)
    assert whatif(sw, "decode.replicas=16")["next_bottleneck"] == "read"
    assert report["cost"]["wasted_usd"] == best["saves_usd"] == pytest.approx(best["saves_s"])
    assert "read.speed=2" in [each["change"] for each in report["no_gain"]]

    twice = whatif(sw, "decode.replicas=2")
    assert twice["per_s"] == pytest.approx(50, rel=0.12)
    dearer, wall_s = whatif(sw, "decode.replicas=2", "--price", "10800"), report["run"]["wall_s"]
    assert dearer["saves_usd"] == pytest.approx(wall_s - 3 * (wall_s - twice["saves_s"]))
    assert "loses $" in sw("whatif", "decode.replicas=2", "--price", "10800").stdout

    sw.record(CHAIN, "2", options=["--name", "two"])
    comparison = json.loads(sw("compare", "one", "two", "--json").stdout)
    assert comparison["prediction"]["changes"] == ["decode.replicas=2"]
    assert comparison["prediction"]["speedup"] == twice["speedup"] == pytest.approx(comparison["speedup"], rel=0.2)
    assert "Predicted" in sw("compare", "one", "two").stdout


@recorded
def test_a_pool_and_the_functions_of_a_plain_loop(sw):
    sw.record("""\
        import multiprocessing, time
        def fetch(_):
            time.sleep(0.04)
        with multiprocessing.Pool(2) as pool:
            pool.map(fetch, range(80), chunksize=1)
    """)
    assert whatif(sw, "fetch.replicas=8")["speedup"] == pytest.approx(4, rel=0.15)
    sw.record("""\
        import time
        def load():
            time.sleep(0.03)
        def store():
            time.sleep(0.01)
        for _ in range(75):
            load()
            store()
    """)
    assert whatif(sw, "load.speed=3")["speedup"] == pytest.approx(2, rel=0.3)
    assert "no items of main" in whatif(sw, "main.replicas=2")["reason"]


@recorded
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import time; time.sleep(0.1)", "too short"),
        (
            """\
            import threading, time, work
            asked, answered = threading.Semaphore(0), threading.Semaphore(0)
            def serve():
                while asked.acquire():
                    time.sleep(0.01)
                    answered.release()
            threading.Thread(target=serve, daemon=True).start()
            work.chain(decoding=lambda: (time.sleep(0.01), asked.release(), answered.acquire()), items=70)
            """,
            "off the measured speed",
        ),
        (
            """\
            import contextlib, queue, threading, time
            items = queue.Queue()
            def produce():
                for _ in range(400):
                    items.put(time.sleep(0.004))
            threading.Thread(target=produce).start()
            taken = 0
            while taken < 400:
                with contextlib.suppress(queue.Empty):
                    for block in [True] + [False] * 63:
                        items.get(block)
                        taken += 1
                time.sleep(0.04)
            """,
            "as one batch",
        ),
    ],
    ids=["short", "unexplained", "dynamic batches"],
)
def test_it_declines_and_says_why(sw, source, reason):
    report = sw.record(source, options=["--price", "1"])
    assert (report["fixes"], report["cost"]["wasted_usd"]) == ([], None)
    assert report["verdict"]["confidence"] != "high"
    assert "is fine" not in report["verdict"]["summary"]
    answer = whatif(sw, "cores=4")
    assert (answer["speedup"], answer["low"], answer["saves_usd"]) == (None, None, None)
    assert reason in answer["reason"]


@recorded
@pytest.mark.parametrize(
    "loop",
    ["for _ in tqdm(range(50), disable=True): time.sleep(0.03)", "work.chain(decoding=work.nap)"],
    ids=["bar", "chain"],
)
def test_a_monitor_with_a_queue_is_not_the_job(sw, loop):
    report = sw.record(f"""\
        import queue, threading, time, work
        from tqdm import tqdm
        beats = queue.Queue()
        def heartbeat():
            while True:
                beats.put(time.sleep(0.004))
        def logger():
            while True:
                beats.get()
        for monitor in (heartbeat, logger):
            threading.Thread(target=monitor, daemon=True).start()
        {loop}
    """)
    assert (report.verdict[1], report["throughput"]["count"]) in [("main", 50), ("decode", 150)]
    assert not any("heartbeat" in fix["change"] for fix in report["fixes"] + report["what_if"])


def test_dropped_events_rule_a_prediction_out(sw):
    source = """\
        import os, signal, stallwatch, time, work
        children = open(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read().split()
        (recorder,) = (int(pid) for pid in children if open(f"/proc/{pid}/comm").read() == "sw-recorder\\n")
        def flood(items=iter(range(150))):
            time.sleep(0.01)
            if next(items) == 75:
                os.kill(recorder, signal.SIGSTOP)
                for _ in range(200_000):
                    with stallwatch.span("x"):
                        pass
                os.kill(recorder, signal.SIGCONT)
        work.chain(decoding=flood)
    """
    assert sw("run", "--", PYTHON, sw.script(source)).returncode == 0
    assert "events were dropped" in whatif(sw, "decode.speed=2")["reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("reed.speed=2", "the valid ones are read, decode, write"),
        ("read->write.capacity=2", "the valid ones are read->decode, decode->write"),
        ("read.speed=-1", "from 0.01 to 1000"),
        ("read.colour=2", "STAGE.replicas=N"),
        ("read-", "quotes"),
        ("without=luck", "gil, lock"),
    ],
)
def test_a_wrong_change_lists_the_right_ones(sw, change, message):
    result = sw("whatif", str(STARVED), change)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@recorded
def test_a_function_of_a_loader_with_no_workers_can_be_made_faster(sw):
    sw.record("""
        from parts import *
        def decode(_): time.sleep(0.005)
        model = Model(0.01, 0.01)
        optimizer = sgd(model)
        for batch in loader(60, decode):
            loss_of(model, batch).backward()
            optimizer.step()
    """)
    assert whatif(sw, "decode.speed=100")["speedup"] == pytest.approx(
        whatif(sw, "loader.speed=100")["speedup"], rel=0.1
    )


@recorded
def test_a_pool_that_gets_one_item_at_a_time_is_not_told_to_grow(sw):
    report = sw.record("""
        import concurrent.futures, time
        def transcribe(): time.sleep(0.03)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            for _ in range(60):
                pool.submit(transcribe).result()
    """)
    assert report.verdict == ("stage_wait", "transcribe")
    assert report["verdict"]["remedy"].startswith("main waits for each result")
    assert whatif(sw, "transcribe.threads=4")["speedup"] == whatif(sw, "transcribe.replicas=4")["speedup"]


@recorded
def test_a_loop_whose_parts_take_turns_is_not_called_fine(sw):
    report = sw.record("""
        import stallwatch, time, work
        for _ in range(90):
            with stallwatch.span("fetch"): time.sleep(0.016)
            with stallwatch.span("infer"): work.native_work(0.02)
            stallwatch.step()
    """)
    assert "fine" not in report["verdict"]["summary"]
    assert report["findings"]


def holds(sw, changes, before, after, tolerance):
    """Checks a prediction from the run `before` against the run `after`, in which the change was really made."""
    answer = whatif(sw, before, *changes.split())
    measured = sw.report(after)["throughput"]["per_s"] / sw.report(before)["throughput"]["per_s"]
    assert answer["speedup"] == pytest.approx(measured, rel=tolerance), answer["reason"]
    return answer


@recorded
def test_torchs_pool_grows_with_the_cores(sw):
    script = sw.script("""
        import torch
        model = torch.nn.Sequential(*[torch.nn.Conv2d(48, 48, 3, padding=1) for _ in range(4)])
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        images = torch.randn(8, 48, 32, 32)
        for _ in range(200):
            optimizer.zero_grad()
            model(images).square().mean().backward()
            optimizer.step()
    """)
    one_core = (
        "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); os.execv(sys.argv[1], sys.argv[1:])"
    )
    sw.record_command(PYTHON, "-c", one_core, PYTHON, script, options=["--name", "one"])
    sw.record_command(PYTHON, script, options=["--name", "two"])
    assert 1.3 < holds(sw, "cores=2", "one", "two", 0.2)["high"] < 2.05
    holds(sw, "cores=1", "two", "one", 0.2)
    holds(sw, "threads=1", "two", "one", 0.2)
    assert "4 threads on 2 cores" in whatif(sw, "two", "threads=4")["reason"]
    assert "Assumes   The library sizes" in sw("whatif", "one", "cores=2").stdout


@recorded
def test_workers_pay_for_starting_in_each_epoch_unless_they_are_persistent(sw, request):
    source = """
        import sys, time, torch
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 40
            def __getitem__(self, index):
                time.sleep(0.005)
                return torch.randn(8), 0
        torch.set_num_threads(1)
        model = torch.nn.Linear(8, 2)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        workers, stay = int(sys.argv[1]), len(sys.argv) > 2
        loader = torch.utils.data.DataLoader(Rows(), 4, num_workers=workers, persistent_workers=stay)
        for _ in range(10):
            for values, labels in loader:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(values), labels).backward()
                optimizer.step()
    """
    for name, *arguments in (("none", "0"), ("restarted", "2"), ("persistent", "2", "on")):
        sw.record(source, *arguments, options=["--name", name])
    holds(sw, "num_workers=0", "restarted", "none", 0.12)
    holds(sw, "num_workers=2 persistent_workers=True", "none", "persistent", 0.12)
    holds(sw, "persistent_workers=on", "restarted", "persistent", 0.12)
    assert sw.report("none")["fixes"][0]["code"].endswith(", persistent_workers=True)")
    assert whatif(sw, "persistent", "prefetch_factor=8")["speedup"] == pytest.approx(1, abs=0.05)
    assert "no loader workers" in whatif(sw, "none", "prefetch_factor=8")["reason"]
    assert "only for a job on a GPU" in whatif(sw, "none", "precision=bf16")["reason"]
    # These workers sleep, so they may outnumber the two cores.
    assert whatif(sw, "persistent", "num_workers=5")["speedup"] > 1.8
    reason = "the estimate of a start's cost does not scale with the machine, and is too high for fast cores"
    request.applymarker(pytest.mark.xfail(request.config.option.record == "discard", reason=reason))
    holds(sw, "num_workers=2", "none", "restarted", 0.12)


@recorded
def test_workers_that_compute_gain_no_more_than_the_cores_allow(sw):
    source = """
        import sys
        from parts import *
        from work import python_work
        def decode(_): python_work(0.008)
        model = Model(0, 0)
        optimizer = sgd(model)
        workers = int(sys.argv[1])
        for batch in loader(100, decode, num_workers=workers):
            step(model, optimizer, batch)
    """
    sw.record(source, "0", options=["--name", "none"])
    sw.record(source, "2", options=["--name", "two"])
    assert holds(sw, "num_workers=2", "none", "two", 0.15)["speedup"] <= 2
    assert whatif(sw, "none", "num_workers=16")["speedup"] <= 2
    assert whatif(sw, "two", "num_workers=16")["speedup"] < 1.1


@recorded
@pytest.mark.parametrize("indent", ["", "    "], ids=["put after", "put inside"])
def test_a_lock_that_two_stages_share_gets_a_prediction(sw, indent):
    source = f"""
        import contextlib, queue, sys, threading, time
        lock = threading.Lock() if sys.argv[1:] else contextlib.nullcontext()
        items = queue.Queue()
        def decode():
            for item in range(60):
                with lock:
                    time.sleep(0.012)
                {indent}items.put(item)
        def write():
            for _ in range(60):
                items.get()
                with lock:
                    time.sleep(0.012)
        for stage in (decode, write):
            threading.Thread(target=stage).start()
    """
    assert sw.record(source, "shared", options=["--name", "shared"]).verdict == ("lock", "lock")
    sw.record(source, options=["--name", "apart"])
    holds(sw, "without=lock", "shared", "apart", 0.15)


@recorded
def test_native_code_on_one_core_is_not_said_to_gain_nothing_from_two(sw):
    sw.record("""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import numpy, stallwatch
        matrix = numpy.ones((900, 900))
        for _ in range(40):
            matrix @ matrix
            stallwatch.step()
    """)
    assert "native code" in whatif(sw, "cores=2")["reason"]


def test_a_setting_that_is_not_simulated_gets_the_estimate_of_its_fix(sw):
    run = str(next(RECORDED.glob("findings/a_planted_fault*evaluation/*/host.summary")).parent)
    fix = next(fix for fix in sw.report(run)["fixes"] if fix["basis"] == "estimated")
    answer = whatif(sw, run, fix["change"])
    assert (answer["speedup"], answer["basis"]) == (fix["speedup"], "estimated")
