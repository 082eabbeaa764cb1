"""Predictions beside their truth, and the table that sums them up."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .baselines import BASELINES
from .trials import stallwatch

REPLAY = "replay"


@dataclass
class Measured:
    """One job: its record, and what each change really gave."""

    family: str
    run: str
    speedups: dict[str, float]
    noise: float
    computes: bool


@dataclass
class Pair:
    change: str
    truth: float
    speedup: float | None
    low: float | None = None
    high: float | None = None

    @property
    def error(self) -> float | None:
        return None if self.speedup is None else abs(self.speedup / self.truth - 1)


@dataclass
class Scored:
    job: Measured
    pairs: list[Pair]
    named: str | None  # the fix

    @property
    def names_the_best(self) -> bool:
        truths = self.job.speedups
        return (truths[self.named] if self.named else 1) >= 0.95 * max(1, *truths.values())


def score(job: Measured, folder: Path, method: str = REPLAY) -> Scored:
    """The fix that a method names is the first that it expects about the most of, if that is 5% or more."""
    if method == REPLAY:
        answers = [stallwatch("whatif", folder / job.run, change) for change in job.speedups]
        guesses = [(answer["speedup"], answer["low"], answer["high"]) for answer in answers]
    else:
        report = stallwatch("report", folder / job.run)
        guesses = [(BASELINES[method](report, change), None, None) for change in job.speedups]
    pairs = [Pair(*real, *guess) for real, guess in zip(job.speedups.items(), guesses, strict=True)]
    most = max(pair.speedup or 0 for pair in pairs)
    best = next(pair for pair in pairs if (pair.speedup or 0) >= 0.98 * most)
    return Scored(job, pairs, best.change if (best.speedup or 0) >= 1.05 else None)


def quantile(values: Iterable[float], share: float) -> float | None:
    ordered = sorted(values)
    return ordered[min(int(share * len(ordered)), len(ordered) - 1)] if ordered else None


def figures(jobs: Sequence[Scored]) -> dict[str, float | None]:
    """As shares; None where there is nothing to go by."""
    pairs = [pair for job in jobs for pair in job.pairs]
    errors = [pair.error for pair in pairs if pair.error is not None]
    ranges = [(pair.low, pair.truth, pair.high) for pair in pairs if pair.low and pair.high]
    return {
        "best fix": statistics.mean(job.names_the_best for job in jobs),
        "error p50": quantile(errors, 0.5),
        "error p90": quantile(errors, 0.9),
        "false promise": statistics.mean((pair.speedup or 0) > 1.1 and pair.truth < 1.03 for pair in pairs),
        "declined": 1 - len(errors) / len(pairs),
        "range holds": statistics.mean(low <= truth <= high for low, truth, high in ranges) if ranges else None,
        "range ±": quantile(((high / low) ** 0.5 - 1 for low, _, high in ranges), 0.5),
        "noise": statistics.median(job.job.noise for job in jobs),
    }


def table(rows: dict[str, list[Scored]]) -> str:
    """In Markdown."""
    lines: list[list[str]] = []
    for name, jobs in rows.items():
        row = figures(jobs)
        if not lines:
            lines += [["", "jobs", "pairs", *row], ["---"] * (len(row) + 3)]
        shares = ("-" if value is None else f"{value:.1%}" for value in row.values())
        lines.append([name, str(len(jobs)), str(sum(len(job.pairs) for job in jobs)), *shares])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
