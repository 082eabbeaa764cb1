"""`./dev accuracy`: predicts from one recorded run of each job, then really makes each change."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from . import families, real
from .baselines import BASELINES
from .score import Measured, Scored, score, table
from .trials import UnavailableError, run_job, stallwatch, time_pairs

RECORDED_S = 3.0
TIMED_S = 0.9


def measure_generated(seed: int, family: str, language: str, run: str, repeats: int) -> Measured:
    run_job(families.generate(seed, family, language, RECORDED_S), run)
    job = families.generate(seed, family, language, TIMED_S)
    # The report's own first fix is really run too, if this machine can make it.
    report = stallwatch("report", run)
    gains = sorted(report["fixes"] + report["what_if"], key=lambda each: -(each["speedup"] or 0))
    fixes = (fix["change"] for fix in gains if job.changed(fix["change"]))
    changes = list(dict.fromkeys([*job.candidates, next(fixes, job.candidates[0])]))
    return Measured(
        family, run, *time_pairs(changes, lambda change: run_job(job.changed(change) or job), repeats), job.computes
    )


def plan(options: argparse.Namespace) -> Iterator[tuple[str, str, Callable[[], Measured]]]:
    for family, language in families.kinds_of_job():
        languages = families.FAMILIES[family][1]
        if options.one_language and language != languages[list(families.FAMILIES).index(family) % len(languages)]:
            continue
        run = f"{family}-{language.replace('+', 'p')}-{options.seed}"
        yield family, run, partial(measure_generated, options.seed, family, language, run, options.repeats)
    for name in real.PROGRAMS:
        yield "real", name, partial(real.measure, name, options.repeats - 1)


def measure_all(options: argparse.Namespace, folder: Path) -> Iterator[Measured]:
    for group, run, measure in plan(options):
        kept = folder / f"{run}.json"
        if options.only and not {group, run, "real" if group == "real" else "generated"} & set(options.only):
            continue
        if not kept.exists():
            try:
                kept.write_text(json.dumps(dataclasses.asdict(measure())))
            except UnavailableError as why:
                print(f"{run} is left out: {why}", file=sys.stderr)
                continue
        yield Measured(**json.loads(kept.read_text()))


def show(scored: Scored) -> None:
    print(
        f"{scored.job.run}: noise {scored.job.noise:.1%}{'' if scored.names_the_best else ', best fix missed'}",
        file=sys.stderr,
    )
    for pair in scored.pairs:
        said = "declined" if pair.speedup is None else f"{pair.speedup:.2f} ({pair.low:.2f} to {pair.high:.2f})"
        print(f"  {pair.change:44} gave {pair.truth:.2f}, predicted {said}", file=sys.stderr, flush=True)


def summarize(results: list[Scored], folder: Path) -> None:
    rows: dict[str, list[Scored]] = {}
    for each in results:
        rows.setdefault(each.job.family, []).append(each)
    generated = [each for each in results if each.job.run not in real.PROGRAMS]
    for name, group in (("generated", generated), ("real", [each for each in results if each not in generated])):
        if group:
            rows[f"**all {name}**"] = group
            rows |= {
                f"{name}, by {method}": [score(each.job, folder, method) for each in group] for method in BASELINES
            }
    print(table(rows))
    if generated:
        truths = [pair.truth for each in generated for pair in each.pairs]
        print(
            f"\n{sum(each.job.computes for each in generated)} of {len(generated)} generated jobs are bound by "
            f"computation, and {sum(truth > 1.2 for truth in truths)} of their {len(truths)} changes gain over 20%."
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev accuracy", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another gives other jobs")
    parser.add_argument("--repeats", type=int, default=3, choices=range(2, 21), metavar="N", help="of each pair")
    groups = ["generated", "real", *families.FAMILIES, *real.PROGRAMS]
    parser.add_argument("--only", nargs="+", choices=groups, metavar="NAME", help=f"of: {', '.join(groups)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for runs and truths; those there are used again")
    parser.add_argument("--one-language", action="store_true", help="one job for each family, Python and C++ in turn")
    parser.add_argument(
        "--measure-for", type=float, metavar="SECONDS", help="start no job after this long, and only fill --keep"
    )
    options = parser.parse_args()
    if options.measure_for is not None and not options.keep:
        parser.error("--measure-for needs --keep")
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("this needs two cores")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["STALLWATCH_HOME"] = str(folder)
        if options.measure_for is not None:
            deadline = time.monotonic() + options.measure_for
            for _ in measure_all(options, folder):
                if time.monotonic() > deadline:
                    break
            return
        results = []
        for job in measure_all(options, folder):
            results.append(score(job, folder))
            show(results[-1])
        summarize(results, folder)


main()
