"""`compare`, as a CI gate uses it."""

import json

from pytest import approx  # noqa: PT013
from support import PYTHON, recorded

GIT = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
JOB = """
    import sys, time, stallwatch
    size, seconds = int(sys.argv[1]), float(sys.argv[2])
    for _ in range(int(1.2 / seconds)):
        time.sleep(seconds)
        stallwatch.step(items=size)
"""


@recorded
def test_it_goes_by_samples_gives_an_interval_and_fails_only_beyond_the_allowance(sw):
    script = sw.script(JOB)
    sw.bare(*GIT, "init")
    for name, size, seconds in (("base", 8, 0.01), ("larger", 16, 0.02), ("slower", 8, 0.02)):
        sw.bare(*GIT, "commit", "--allow-empty", "-m", name)
        sw.record_command(PYTHON, script, str(size), str(seconds), options=["--name", name])

    slower = json.loads(sw("compare", "base", "slower", "--json").stdout)
    assert (slower["unit"], slower["speedup"], slower["beyond_noise"]) == ("sample", approx(0.5, abs=0.03), True)
    assert slower["low"] < slower["speedup"] < slower["high"] < 0.65
    assert [difference["kind"] for difference in slower["differences"]] == ["commit", "command"]
    assert "no more than noise" in " ".join(sw("compare", "base", "larger").stdout.split())

    def gate(after, percent):
        return sw("compare", "base", after, "--fail-if-slower", percent).returncode

    assert [gate("slower", "10"), gate("slower", "60%"), gate("larger", "5"), gate("base", "0")] == [1, 0, 0, 0]
    assert [gate("slower", "-3"), gate("slower", "ten"), gate("absent", "5")] == [2, 2, 2]


def compare(sw, before, after):
    """Returns the JSON, with the exit status of a gate at 5% as `gate`."""
    done = sw("compare", before, after, "--json", "--fail-if-slower", "5")
    return json.loads(done.stdout) | {"gate": done.returncode}


def test_runs_with_no_rate_are_compared_by_wall_time(sw):
    sw("run", "--name", "idle", "--", "true")
    sw("run", "--name", "broken", "--", "false")
    same = compare(sw, "idle", "idle")
    assert (same["unit"], same["speedup"], same["beyond_noise"], same["gate"]) == ("run", 1, False, 0)
    assert compare(sw, "idle", "broken")["gate"] == compare(sw, "broken", "idle")["gate"] == 1
    assert sw("compare", "idle", "broken").stdout.startswith("broken did not finish")


@recorded
def test_periodic_evaluations_are_a_slowdown_and_no_noise(sw):
    source = """
        import sys
        from parts import *
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        for number in range(81):
            if number % int(sys.argv[1]) == 0:
                evaluate(model, [a_batch() for _ in range(70)])
            step(model, optimizer, a_batch())
    """
    sw.record(source, "80", options=["--name", "seldom"])
    sw.record(source, "20", options=["--name", "often"])
    slower = compare(sw, "seldom", "often")
    assert (slower["speedup"], slower["gate"], slower["prediction"]) == (approx(0.53, abs=0.06), 1, None)
    assert slower["high"] < 0.7
    assert "Mostly    evaluation" in sw("compare", "often", "seldom").stdout


@recorded
def test_a_slower_start_fails_the_gate_and_a_slower_stage_gets_no_prediction(sw):
    source = """
        import sys, time, work
        time.sleep(float(sys.argv[1]))
        work.chain(decoding=lambda: time.sleep(float(sys.argv[2])), items=100)
    """
    for name, *seconds in (("base", "0", "0.01"), ("late", "0.8", "0.01"), ("slow", "0", "0.015")):
        sw.record(source, *seconds, options=["--name", name])
    late, slow = compare(sw, "base", "late"), compare(sw, "base", "slow")
    assert (late["beyond_noise"], late["whole_run"]["beyond_noise"], late["gate"]) == (False, True, 1)
    assert sw("compare", "base", "late").stdout.startswith("From start to exit, late is slower")
    assert (slow["unit"], slow["beyond_noise"], slow["gate"], slow["prediction"]) == ("item", True, 1, None)


@recorded
def test_a_loop_that_moves_to_a_pool_is_compared_by_its_rows(sw):
    source = """
        import multiprocessing, sys, time
        from tqdm import tqdm
        def convert(rows):
            time.sleep(0.002 * rows)
            return rows
        with tqdm(total=600, file=open("/dev/null", "w")) as bar:
            chunks = multiprocessing.Pool(2).imap(convert, [30] * 20) if sys.argv[1:] else map(convert, [1] * 600)
            for rows in chunks:
                bar.update(rows)
    """
    sw.record(source, options=["--name", "loop"])
    sw.record(source, "pool", options=["--name", "pool"])
    faster = compare(sw, "loop", "pool")
    assert (faster["unit"], faster["speedup"], faster["gate"]) == ("row", approx(2, rel=0.2), 0)
    assert compare(sw, "pool", "loop")["gate"] == 1


def test_a_run_notes_its_commit(sw):
    sw.bare(*GIT, "init")
    sw.bare(*GIT, "commit", "--allow-empty", "-m", "first")
    assert sw.record("pass")["run"]["git_commit"] == sw.bare("git", "rev-parse", "HEAD").stdout.strip()
