"""How often `compare` flags two runs of the same job, and how often it catches a job that does 25% more work.

With STALLWATCH_BENCH_KEEP set to a folder, the runs stay there, and those that it holds already are not made again.
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, stdev

from .measure import HERE, Figure

RUNS_A_SIDE = 15
STEADY_S = 20
PASSES = {"base": 4, "slow": 5}


@dataclass
class Pair:
    speedup: float
    margin: float
    per_s: float  # of the first run
    is_beyond_noise: bool
    fails_the_gate: bool


def record(folder: Path, side: str, number: int) -> None:
    name = f"{side}-{number}"
    if not (folder / name).exists():
        job = [sys.executable, str(HERE / "compared_job.py"), str(PASSES[side]), str(STEADY_S)]
        variables = {**os.environ, "STALLWATCH_HOME": str(folder)}
        subprocess.run(["stallwatch", "run", "--quiet", "--name", name, "--", *job], env=variables, check=True)


def compare(before: Path, after: Path) -> Pair:
    command = ["stallwatch", "compare", str(before), str(after), "--json", "--fail-if-slower", "5"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    answer = json.loads(done.stdout)
    margin = answer["high"] / answer["speedup"] - 1
    return Pair(answer["speedup"], margin, answer["before"]["per_s"], answer["beyond_noise"], done.returncode == 1)


def error_rates() -> Iterator[Figure]:
    folder = Path(os.environ.get("STALLWATCH_BENCH_KEEP", os.environ["STALLWATCH_HOME"])).absolute()
    for number, side in itertools.product(range(RUNS_A_SIDE), PASSES):
        record(folder, side, number)
    base, slow = ([folder / f"{side}-{number}" for number in range(RUNS_A_SIDE)] for side in PASSES)
    unchanged = [compare(*pair) for side in (base, slow) for pair in itertools.permutations(side, 2)]
    slowed = [compare(*pair) for pair in itertools.product(base, slow)]
    rates = list({pair.per_s for pair in slowed})
    yield Figure(
        "compare: unchanged pairs flagged",
        100 * fmean(pair.is_beyond_noise or pair.fails_the_gate for pair in unchanged),
        "%",
        f"of {len(unchanged)}; {fmean(pair.fails_the_gate for pair in unchanged):.1%} fail --fail-if-slower 5",
        at_most=2,
    )
    yield Figure(
        "compare: 25% slowdowns caught",
        100 * fmean(pair.fails_the_gate for pair in slowed),
        "%",
        f"of {len(slowed)}, whose median speed is {median(pair.speedup for pair in slowed):.2f} times",
        at_least=95,
    )
    yield Figure(
        "compare: half-width of the interval",
        100 * median(pair.margin for pair in unchanged),
        "%",
        f"the unchanged job's speed has a standard deviation of {stdev(rates) / fmean(rates):.1%}",
    )
