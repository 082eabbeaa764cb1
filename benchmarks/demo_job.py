"""Runs the demo's pipeline on one batch over and over, switching recording on and off as it goes.

Prints the seconds that each slice took. With an argument, "on" is instead a planted delay of that share.
"""

from __future__ import annotations

import io
import itertools
import json
import random
import sys
import time
from pathlib import Path
from typing import Any

from stallwatch import _native

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import embed

PAIRS = 1000
WARM_SLICES = 10


class Slicer:
    """Stands in for the session: a slice is all that the limiting stage does from one batch to the next."""

    def __init__(self, session: Any, planted: float) -> None:
        chance = random.Random(1)
        self.plan = [True] * WARM_SLICES + [on for _ in range(PAIRS) for on in chance.sample([True, False], 2)] + [True]
        self.starts: list[float] = []
        self._session = session
        self._planted = planted

    def run(self, *arguments: Any) -> Any:
        on = self.plan[len(self.starts)]
        _native.pause(not on or self._planted > 0)
        began = time.perf_counter()
        self.starts.append(began)
        result = self._session.run(*arguments)
        until = began + (time.perf_counter() - began) * (1 + self._planted * on)
        while time.perf_counter() < until:
            pass
        return result


def main() -> None:
    tokenizer, session = embed.load(embed.MODEL)
    slicer = Slicer(session, float(sys.argv[1]) if sys.argv[1:] else 0)
    batch = list(itertools.islice(embed.paragraphs([]), embed.BATCH))
    embed.run_pipeline(iter(batch * len(slicer.plan)), tokenizer, slicer, io.BytesIO(), None)
    lengths = [end - begin for begin, end in itertools.pairwise(slicer.starts)]
    print(json.dumps(list(zip(slicer.plan, lengths, strict=False))[WARM_SLICES:]))


if __name__ == "__main__":
    main()
