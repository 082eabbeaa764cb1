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


def test_a_run_with_no_rate_is_refused_with_the_reason(sw):
    sw("run", "--name", "idle", "--", "true")
    refused = sw("compare", "idle", "idle")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no steady rate" in refused.stderr


def test_a_run_notes_its_commit(sw):
    sw.bare(*GIT, "init")
    sw.bare(*GIT, "commit", "--allow-empty", "-m", "first")
    assert sw.record("pass")["run"]["git_commit"] == sw.bare("git", "rev-parse", "HEAD").stdout.strip()
