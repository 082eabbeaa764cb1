"""`python -m benchmarks.verdicts [--keep FOLDER] [JOB...]` scores some of the jobs, or scores kept runs again."""

import argparse
from pathlib import Path

from .cases import ADVICE
from .score import figures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--keep", type=Path, help="a folder for the runs; those that are there already are reused")
parser.add_argument("jobs", nargs="*", metavar="JOB")
given = parser.parse_args()
if unknown := [job for job in given.jobs if job not in ADVICE]:
    parser.error(f"no job is called {unknown[0]}; there are {', '.join(ADVICE)}")
for figure in figures(given.jobs, given.keep and given.keep.resolve()):
    print(figure)
