"""Predictions from recorded runs, against what each change really gave. Nothing is timed here.

`./dev accuracy --keep FOLDER` makes such runs and truths.
"""

import json
import shutil

import pytest
from support import ROOT

from benchmarks.accuracy import families
from benchmarks.accuracy.baselines import BASELINES
from benchmarks.accuracy.score import Measured, figures, score

RECORDED = ROOT / "tests" / "recorded" / "accuracy"
JOBS = [Measured(**json.loads(path.read_text())) for path in sorted(RECORDED.glob("*.json"))]


def run_of(family):
    return str(RECORDED / next(job.run for job in JOBS if job.family == family))


def test_the_recorded_runs_meet_every_target_and_beat_the_baselines():
    replay = figures([score(job, RECORDED) for job in JOBS])
    assert replay["best fix"] >= 0.95
    assert replay["error p50"] <= 0.05
    assert replay["error p90"] <= 0.15
    assert replay["false promise"] <= 0.02
    assert replay["declined"] <= 0.1
    assert replay["range holds"] >= 0.9
    assert replay["range ±"] <= 0.1
    for method in BASELINES:
        assert figures([score(job, RECORDED, method) for job in JOBS])["error p90"] > replay["error p90"]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.run)
def test_an_unchanged_replay_gives_the_recorded_rate(sw, job):
    report = sw.report(str(RECORDED / job.run))
    assert abs(report["replay"]["error_pct"]) <= 5
    assert report == sw.report(str(RECORDED / job.run))
    gains = [fix["speedup"] for fix in report["fixes"]]
    assert gains == sorted(gains, reverse=True)
    assert not any(".speed=" in fix["change"] for fix in report["fixes"])
    assert all(fix["speedup"] >= 1.05 and fix["low"] < fix["speedup"] < fix["high"] for fix in report["fixes"])


@pytest.mark.parametrize(
    ("family", "verdict"),
    [
        ("bursts", ("small_buffer", "read->write")),
        ("shared_lock", ("lock", "lock")),
        ("gil", ("gil", "gil")),
        ("few_cores", ("cores", "cores")),
        ("paced_source", ("paced_source", "read")),
    ],
)
def test_the_verdict_is_what_gains_most(sw, family, verdict):
    assert sw.report(run_of(family)).verdict == verdict


def test_it_says_when_nothing_would_help(sw):
    report = sw.report(run_of("paced_source"))
    assert (report["fixes"], report["findings"]) == ([], [])
    assert "none gains 5%" in sw("report", run_of("paced_source")).stdout


def test_equal_stages_gain_only_together(sw):
    report = sw.report(run_of("equal_stages"))
    assert any(sorted(fix["changes"]) == ["decode.speed=2", "write.speed=2"] for fix in report["what_if"])
    assert all(fix["speedup"] < 1.2 for fix in report["fixes"] + report["what_if"] if len(fix["changes"]) == 1)


def test_a_bottleneck_that_moves_has_a_verdict_for_each_phase(sw):
    phases = sw.report(run_of("moving_bottleneck"))["phases"]
    assert [(phase["target"], phase["change"].partition(".")[0]) for phase in phases] == [
        ("decode",) * 2,
        ("write",) * 2,
    ]
    assert sw.report(run_of("bursts"))["phases"] is None


def test_a_fix_is_worded_as_the_setting_and_whatif_takes_it_back(sw):
    fix = next(fix for fix in sw.report(run_of("bursts"))["fixes"] if ".capacity=" in fix["change"])
    assert fix["wording"].startswith(f"maxsize={fix['change'].rpartition('=')[2]} for read->write instead of ")
    answer = json.loads(sw("whatif", run_of("bursts"), fix["change"], "--json").stdout)
    assert (answer["speedup"], answer["changes"]) == (fix["speedup"], [fix["change"]])


def test_without_its_single_events_a_run_gets_a_verdict_and_no_prediction(sw):
    run = shutil.copytree(run_of("starved_source"), sw.folder / "thin", ignore=shutil.ignore_patterns("*.detail"))
    assert sw.report(run).verdict == ("stage_wait", "read")
    answer = json.loads(sw("whatif", run, "read.speed=2", "--json").stdout)
    assert answer["speedup"] is None
    assert "single events" in answer["reason"]


def test_a_seed_gives_the_same_jobs_and_each_change_can_be_made():
    for family, language in families.kinds_of_job():
        job = families.generate(5, family, language, 0.3)
        assert job == families.generate(5, family, language, 0.3) != families.generate(6, family, language, 0.3)
        assert all(job.changed(change) not in (None, job) for change in job.candidates)
