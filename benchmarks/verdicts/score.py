"""Records each job and its fixed twin, and scores their reports."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..measure import Figure, output
from .cases import ADVICE

JOBS = Path(__file__).parent / "jobs"
LEAST_GAIN = 1.5


@dataclass
class Result:
    job: str
    gain: float
    causes: list[str]
    is_named: bool
    twin_causes: list[str]
    is_named_in_twin: bool

    def __str__(self) -> str:
        named = "named" if self.is_named else "MISSED"
        twin = ", ".join(self.twin_causes) + (" (THE SAME ADVICE)" if self.is_named_in_twin else "")
        return f"{self.job:<26}{self.gain:6.2f}x  {named:<8}{', '.join(self.causes):<32}twin: {twin or '-'}"


def record(job: str, is_fixed: bool, folder: Path) -> tuple[float, Any]:
    """The seconds that the job's work took, and its report. A run that is in the folder already is reused."""
    home = folder / (job + ("-fixed" if is_fixed else ""))
    timing = home / "seconds"
    if not timing.exists():
        command = ["env", f"STALLWATCH_HOME={home}", "stallwatch", "run", "--quiet", "--", sys.executable]
        with tempfile.TemporaryDirectory() as scratch:
            arguments = [str(JOBS / f"{job}.py"), *["--fixed"] * is_fixed]
            done = subprocess.run([*command, *arguments], cwd=scratch, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{home.name} failed:\n{done.stderr}")
        timing.write_text(re.findall(r"seconds (\S+)", done.stdout)[-1])
    report = output("env", f"STALLWATCH_HOME={home}", "stallwatch", "report", "--json")
    return float(timing.read_text()), json.loads(report)


def is_advised(report: Any, pattern: str) -> bool:
    advice = [finding["remedy"] for finding in report["findings"]]
    advice += [f"in {finding['line']['function']}" for finding in report["findings"] if finding["line"]]
    advice += [f"{fix.get('setting')} {fix.get('code')}" for fix in report["fixes"]]
    return any(re.search(pattern, each) for each in advice)


def score(job: str, folder: Path) -> Result:
    (slow_s, slow), (fixed_s, fixed) = record(job, False, folder), record(job, True, folder)
    causes, twin_causes = ([finding["cause"] for finding in each["findings"]] for each in (slow, fixed))
    return Result(
        job, slow_s / fixed_s, causes, is_advised(slow, ADVICE[job]), twin_causes, is_advised(fixed, ADVICE[job])
    )


def figures(jobs: list[str] | None = None, keep: Path | None = None) -> Iterator[Figure]:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs or ADVICE:
            results.append(score(job, keep or Path(folder)))
            print(results[-1], flush=True)
    total, beside = len(results), f"of {len(results)}"
    gaining = sum(each.gain >= LEAST_GAIN for each in results)
    yield Figure("jobs whose twin gains 1.5 times", gaining, "jobs", beside, at_least=total)
    yield Figure("the setting is named", sum(each.is_named for each in results), "jobs", beside, at_least=0.9 * total)
    yield Figure("no finding at all", sum(not each.causes for each in results), "jobs", beside, at_most=0)
    yield Figure(
        "twins with the same advice", sum(each.is_named_in_twin for each in results), "jobs", beside, at_most=1
    )
