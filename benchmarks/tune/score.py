"""Tunes each job, and then times it untuned, as its twin and under `--apply`, by the job's own clock."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from devtool.environment import peers

from ..measure import Figure

JOBS = Path(__file__).parent / "jobs"
ROUNDS = 2
TIMED_S = 3
JOBS_WITH_NOTHING_TO_GAIN = 50


def call(folder: str, *command: str, **variables: str) -> str:
    environment = {**os.environ, "STALLWATCH_HOME": folder + "/runs", **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0 and not done.stdout.startswith("{"):
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def command_of(job: str) -> list[str]:
    ranks = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"] if job.startswith("ddp") else []
    return [sys.executable, *ranks, str(JOBS / f"{job}.py")]


def measure(job: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = command_of(job)
        tuned = json.loads(call(folder, "stallwatch", "tune", "--json", "--", *command))
        sides = {
            "untuned": command,
            "applied": ["stallwatch", "run", "--quiet", "--apply", tuned["file"], "--", *command],
            "twin": [*command, "--twin"],
        }
        rates: dict[str, list[float]] = {side: [] for side in sides}
        for number in range(ROUNDS):
            for side in reversed(sides) if number % 2 else sides:
                printed = call(folder, *sides[side], TIMED_S=str(TIMED_S))
                rates[side].append(float(re.findall(r"steps a second: ([\d.]+)", printed)[0]))
        return {"tuned": tuned, **{side: geometric_mean(each) for side, each in rates.items()}}


def measure_peer(job: str) -> dict[str, Any]:
    """train-doctor is credited with the gain that it claims."""
    with tempfile.TemporaryDirectory() as folder:
        fix = [sys.executable, "-m", "train_doctor", "fix", "--json", "--no-card", "--quiet", "--", *command_of(job)]
        result: dict[str, Any] = json.loads(call(folder, *fix, PYTHONPATH=str(peers())))
        return result


def measure_nothing(seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        settings = "--only=gc,optimizer"
        command = [*command_of("nothing_to_gain"), str(seed)]
        result: dict[str, Any] = json.loads(call(folder, "stallwatch", "tune", "--json", settings, "--", *command))
        return result


def kept_or_made(path: Path, make: Callable[[], dict[str, Any]]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def score_jobs(jobs: list[str], folder: Path) -> Iterator[Figure]:
    reached, gains, peers_gains, errors, held, launches = [], [], [], [], [], []
    for job in jobs:
        result = kept_or_made(folder / f"{job}.json", partial(measure, job))
        peer = kept_or_made(folder / f"{job}.peer.json", partial(measure_peer, job))
        tuned, gain = result["tuned"], result["applied"] / result["untuned"]
        reached.append(result["applied"] / result["twin"])
        gains.append(gain)
        peers_gains.append(peer["proven"]["ratio"]["point"] if peer.get("proven") else 1)
        errors.append(abs(tuned["speedup"] / gain - 1))
        held.append(tuned["low"] <= gain <= tuned["high"])
        launches.append(tuned["launches"])
        print(
            f"{job:<24} twin {result['twin'] / result['untuned']:5.2f}x  applied {gain:5.2f}x  claimed "
            f"{tuned['speedup']:5.2f}x ({tuned['low']:.2f} to {tuned['high']:.2f})  peer {peers_gains[-1]:5.2f}x  "
            f"{tuned['launches']} launches, {tuned['took_s']:.0f} s  {tuned['settings']}",
            flush=True,
        )
    count = len(jobs)
    near_twin = sum(share >= 0.9 for share in reached)
    yield Figure("tune: 90% of the twin's speed", near_twin, "jobs", f"of {count}", at_least=count * 11 // 12)
    ours, theirs = geometric_mean(gains), geometric_mean(peers_gains)
    yield Figure(
        "tune: gain over train-doctor's", ours / theirs, "times", f"{ours:.2f}x against {theirs:.2f}x", at_least=2
    )
    yield Figure("tune: most launches", max(launches), "", f"the median is {median(launches)}", at_most=6)
    yield Figure(
        "tune: error of the claim, median", 100 * median(errors), "%", f"at worst {max(errors):.0%}", at_most=10
    )
    yield Figure("tune: the range holds", 100 * sum(held) / count, "%", f"{sum(held)} of {count}", at_least=90)


def score_nothing(folder: Path) -> Figure:
    seeds = range(JOBS_WITH_NOTHING_TO_GAIN)
    results = [kept_or_made(folder / f"nothing-{seed}.json", partial(measure_nothing, seed)) for seed in seeds]
    wins = sum(bool(each["settings"]) for each in results)
    trials = sum(trial["speedup"] is not None for each in results for trial in each["trials"])
    return Figure("tune: wins with nothing to gain", wins, "jobs", f"of {len(results)}, in {trials} trials", at_most=1)


def figures(jobs: list[str] | None = None, keep: Path | None = None) -> Iterator[Figure]:
    every = sorted(path.stem for path in JOBS.glob("*.py") if path.stem not in ("parts", "nothing_to_gain"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        if chosen := [job for job in jobs or every if job != "nothing"]:
            yield from score_jobs(chosen, folder)
        if not jobs or "nothing" in jobs:
            yield score_nothing(folder)
