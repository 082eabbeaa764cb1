"""Seeds the global generators, so that a check can repeat a piece of the job."""

import random
import sys
from collections.abc import Callable
from typing import Any


def seed_all(seed: int) -> None:
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def call_seeded(seed: int, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    seed_all(seed)
    return function(*args, **keywords)
