"""Scores some of the jobs: python -m benchmarks.tune [--keep FOLDER] [JOB...]. Results in the folder are reused."""

import argparse
from pathlib import Path

from .score import figures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "jobs", nargs="*", metavar="JOB", help="a job's name, or `nothing` for the jobs with nothing to gain"
)
parser.add_argument("--keep", type=Path, metavar="FOLDER")
options = parser.parse_args()
for figure in figures(options.jobs, options.keep):
    print(figure, flush=True)
