"""What a report on many hosts costs."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from .measure import BUILT, HERE, Figure, cost_of, output

HOSTS = 256


def merge() -> Iterator[Figure]:
    home = Path(os.environ["STALLWATCH_HOME"])
    output("stallwatch", "run", "--quiet", "--name", "rank", "--", sys.executable, HERE / "steady_job.py", "600")
    (real,) = home.glob("rank/*.summary")
    for minutes in (10, 60):
        (fleet := home / "fleet").mkdir()
        output(BUILT / "simulate_hosts", real, fleet, str(HOSTS), str(minutes))
        took, peak_mb, printed = cost_of("stallwatch", "report", "--json", fleet)
        ranks = len(json.loads(printed)["training"]["by_rank"])
        beside = f"{ranks} ranks, {sum(path.stat().st_size for path in fleet.iterdir()) / 1e6:.0f} MB of summaries"
        yield Figure(f"{HOSTS} hosts for {minutes} min: report", took, "s", beside, 10)
        yield Figure(f"{HOSTS} hosts for {minutes} min: peak RSS", peak_mb, "MB", beside, 1000)
        shutil.rmtree(fleet)
