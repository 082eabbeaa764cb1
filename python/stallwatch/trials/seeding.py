"""Seeds the global generators, so that a check can repeat a piece of the job."""

import random
import sys


def seed_all(seed: int) -> None:
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
