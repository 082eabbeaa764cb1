"""Runs one map or search, and prints its own seconds: python mapping_job.py NAME WORKERS"""

import difflib
import hashlib
import importlib
import random
import sys
import time
from collections.abc import Callable
from typing import Any

name, workers = sys.argv[1], int(sys.argv[2])


def make_text(seed: int) -> str:
    return " ".join(random.Random(seed).choices(["ship", "island", "sail", "storm", "harbour"], k=150))


def sign(row: dict[str, Any]) -> dict[str, Any]:
    return {"signature": min(hashlib.md5(f"{row['text']} {salt}".encode()).digest() for salt in range(500))}


def is_near_duplicate(row: dict[str, Any]) -> bool:
    return difflib.SequenceMatcher(None, row["text"], make_text(0), autojunk=False).ratio() > 0.5


def count_primes(limit: int) -> int:
    return sum(all(number % factor for factor in range(2, int(number**0.5) + 1)) for number in range(2, limit))


def prepare() -> Callable[[], object]:
    if name in ("map", "filter"):
        texts = [make_text(seed) for seed in range(6000 if name == "map" else 100)]
        rows = importlib.import_module("datasets").Dataset.from_dict({"text": texts})
        function = sign if name == "map" else is_near_duplicate
        return lambda: getattr(rows, name)(function, num_proc=workers if workers > 1 else None)
    if name == "joblib":
        joblib = importlib.import_module("joblib")
        return lambda: joblib.Parallel(workers)(joblib.delayed(count_primes)(40_000 + each) for each in range(60))
    selection, ensemble, svm, data = (
        importlib.import_module(f"sklearn.{each}") for each in ("model_selection", "ensemble", "svm", "datasets")
    )
    digits = data.load_digits(return_X_y=True)
    if name == "grid":
        grid = {"C": [0.1, 1, 10], "gamma": [1e-4, 1e-3, 1e-2, 1e-1]}
        return lambda: selection.GridSearchCV(svm.SVC(), grid, n_jobs=workers, refit=False).fit(*digits)
    model = ensemble.GradientBoostingClassifier(n_estimators=12, random_state=0)
    return lambda: selection.cross_val_score(model, *digits, cv=8, n_jobs=workers)


run = prepare()
began = time.perf_counter()
run()
print(time.perf_counter() - began)
