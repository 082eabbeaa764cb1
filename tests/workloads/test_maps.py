"""datasets' maps, joblib and scikit-learn: counts, caches, settings, and the verdicts of recorded runs."""

import json
import runpy
from functools import partial

import pytest
from support import PYTHON, ROOT, recorded

from stallwatch.settings.side_effects import find_side_effect

DATASETS = """
import hashlib, sys, threading, time, datasets
datasets.disable_progress_bars()
datasets.logging.set_verbosity_error()
def double(row): return {"twice": 2 * row["i"]}
def is_even(row): return row["i"] % 2 == 0
def signature(row): return {"sig": min(hashlib.md5(b"%d %d" % (row["i"], k)).digest() for k in range(600))}
"""


def maps_of(report, *keys):
    return sorted(tuple(each[key] for key in keys) for each in report["maps"])


def test_maps_have_their_rows_workers_and_cache_and_keep_their_fingerprints(sw):
    source = """
import shutil
shutil.rmtree("data", ignore_errors=True)
memory = datasets.Dataset.from_dict({"i": range(100)})
memory.save_to_disk("data")
disk = datasets.load_from_disk("data")
class Unhashable:
    def __reduce__(self): raise TypeError
    def __call__(self, row): return {}
results = [memory.map(double), disk.map(double, num_proc=2)]
results += [disk.map(double, num_proc=2)]
results += [disk.filter(is_even, load_from_cache_file=False)]
print([(each._fingerprint, each[:]) for each in results], len(disk.map(Unhashable())))
"""
    bare = sw.same_as_bare(PYTHON, sw.script(DATASETS + source))
    assert bare.returncode == 0, bare.stderr
    report = sw.report()
    assert maps_of(report, "name", "cache", "count", "workers") == [
        ("filter(is_even)", "disabled", 100, 1),
        ("map(Unhashable)", "unhashable", 100, 1),
        ("map(double)", "hit", 100, 2),
        ("map(double)", "in_memory", 100, 1),
        ("map(double)", "no_file", 100, 2),
    ]
    assert set(report.stages) <= {"main", "double", "from_file"}


def test_joblib_and_a_search_have_their_tasks_and_the_same_results(sw):
    source = """
import joblib
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
def square(number): return number * number
for options in ({}, {"n_jobs": 2}, {"n_jobs": 3, "prefer": "threads"}, {"n_jobs": 2, "return_as": "generator"}):
    print(list(joblib.Parallel(**options)(joblib.delayed(square)(each) for each in range(20))))
data, forest = load_iris(return_X_y=True), RandomForestClassifier(3, random_state=0)
print(GridSearchCV(forest, {"max_depth": [1, 2]}, cv=3, refit=False).fit(*data).best_score_)
print(cross_val_score(forest, *data, cv=4))
"""
    assert sw.same_as_bare(PYTHON, sw.script(source)).returncode == 0
    report = sw.report()
    assert maps_of(report, "name", "unit", "count", "workers") == [
        ("GridSearchCV", "fit", 6, 1),
        ("Parallel(square)", "task", 20, 1),
        ("Parallel(square)", "task", 20, 3),
        ("Parallel(square)", "task", 40, 2),
        ("cross_val_score", "fit", 4, 1),
    ]
    assert set(report.stages) <= {"main", "square"}


def test_set_gives_workers_only_to_maps_that_keep_no_state(sw):
    source = """
import joblib
seen = []
def remember(row): seen.append(1); return {"n": len(seen)}
rows = datasets.Dataset.from_dict({"i": range(100)})
def pack(batch): return {"i": [sum(batch["i"][at : at + 3]) for at in range(0, len(batch["i"]), 3)]}
def scale(batch): return {"i": [each / max(*batch["i"], 1) for each in batch["i"]]}
def negate(numbers, by): return {"i": [by * each for each in numbers]}
print(rows.map(pack, batched=True)[:], rows.map(scale, batched=True)[:])
print(rows.map(negate, batched=True, input_columns="i", fn_kwargs={"by": -1})[:])
def main():
    def early(row): return {"i": row["i"] if row else later}
    print(rows.map(early, new_fingerprint="a")[:])
    later = 0
main()
print(rows.map(double)[:], rows.filter(is_even)[:], rows.map(remember)[:], len(seen))
for function in (double, remember):
    print(joblib.Parallel()(joblib.delayed(function)(row) for row in rows), len(seen))
"""
    script = sw.script(DATASETS + source)
    tuned = sw("run", "--quiet", "--set=num_proc=2", "--set=n_jobs=2", "--", PYTHON, script)
    assert (tuned.returncode, tuned.stdout) == (0, sw.bare(PYTHON, script).stdout), tuned.stderr
    report = sw.report()
    assert [name for name, workers in maps_of(report, "name", "workers") if workers == 2] == [
        "Parallel(double)",
        "filter(is_even)",
        "map(double)",
        "map(early)",
        "map(negate)",
    ]
    assert "remember changes seen" in report.unseen


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("row['y'] = table[row['x']]; own = []; own.append(numpy.add(1, 2))", None),
        ("random.seed(row); return random.random()", None),
        ("table[row] = 1", "f changes table"),
        ("global count; count += 1", "f changes count"),
        ("helper(row)", "helper changes table"),
        ("run.counter.record()", "record changes self"),
        ("return next(numbers)", "f changes numbers"),
        ("return random.random()", "f draws random numbers"),
        ("print(row, file=open('log', 'a'))", "f appends to a file"),
    ],
)
def test_side_effects_are_found_in_the_source(tmp_path, body, problem):
    path = tmp_path / "job.py"
    counter = "class Counter:\n def record(self): self.count = 1\nrun = Counter(); run.counter = Counter()\n"
    path.write_text(f"import numpy, random\n{counter}def helper(row): table.setdefault(row)\ndef f(row): {body}\n")
    function = runpy.run_path(str(path))["f"]
    assert find_side_effect(partial(function), shares_arguments=False) == problem


TIMED_MAP = """
rows = datasets.Dataset.from_dict({"i": range(6000)})
began = time.perf_counter()
rows.map(signature, num_proc=int(sys.argv[1]) or None)
print(time.perf_counter() - began)
"""


def record_timed(sw, source, name, *arguments):
    done = sw("run", "--quiet", "--name", name, "--", PYTHON, sw.script(source), *arguments)
    return sw.report(name), float(done.stdout)


@recorded
def test_a_serial_map_leaves_a_core_idle_and_its_fix_gains_what_it_says(sw):
    (serial, serial_s), (parallel, parallel_s) = (record_timed(sw, DATASETS + TIMED_MAP, f"p{n}", n) for n in "02")
    assert (serial.verdict, parallel.verdict) == (("idle_cores", "map(signature)"), ("stage_cpu", "signature"))
    (fix,) = serial["fixes"]
    assert (fix["change"], fix["speedup"]) == ("num_proc=2", pytest.approx(serial_s / parallel_s, rel=0.1))
    assert (parallel["fixes"], parallel["verdict"]["line"]["function"]) == ([], "signature")
    assert parallel["throughput"]["per_s"] == pytest.approx(6000 / parallel_s, rel=0.03)
    compared = json.loads(sw("compare", "p0", "p2", "--json").stdout)
    assert (compared["unit"], compared["speedup"]) == ("row", pytest.approx(serial_s / parallel_s, rel=0.03))


@recorded
def test_a_large_argument_is_serialization_and_more_workers_are_not_advised(sw):
    source = """
import sys, time
from joblib import Parallel, delayed
def score(table, key): return sum(table[f"word{(key + i) % len(table)}"][0] for i in range(30_000))
table, began = {f"word{i}": (i, float(i)) for i in range(100_000)}, time.perf_counter()
Parallel(n_jobs=int(sys.argv[1]), batch_size=1)(delayed(score)(table, key) for key in range(150))
print(time.perf_counter() - began)
"""
    (serial, serial_s), (parallel, parallel_s) = (record_timed(sw, source, f"j{n}", n) for n in "12")
    assert (parallel.verdict, parallel["fixes"][0]["change"]) == (("serialization", "score"), "n_jobs=1")
    assert parallel["fixes"][0]["speedup"] == pytest.approx(parallel_s / serial_s, rel=0.5)
    assert (serial["fixes"], "would be slower" in serial["verdict"]["evidence"]) == ([], True)


@recorded
def test_a_slow_map_before_training_is_named_with_its_missed_cache(sw):
    training = """
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2000): model(torch.ones(4)).sum().backward(); optimizer.step()
"""
    report, _ = record_timed(sw, DATASETS + TIMED_MAP + training, "train", "0")
    assert (report.verdict, report["throughput"]["unit"]) == (("idle_cores", "map(signature)"), "step")
    assert "never cached" in report["verdict"]["remedy"]


@recorded
def test_a_framework_that_no_hook_follows_is_named(sw):
    package = sw.folder / "site-packages" / "xgboost"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def train(): return sum(each * each for each in range(20_000_000))")
    script = sw.script("import sys; sys.path.insert(0, 'site-packages'); import xgboost; xgboost.train()")
    assert sw("run", "--quiet", "--", PYTHON, script).returncode == 0
    assert "xgboost: no hook follows it" in sw.report().unseen


def test_doctor_and_the_readme_list_the_frameworks(sw):
    listed = sw("doctor").stdout.partition("Frameworks in")[2]
    table = (ROOT / "README.md").read_text()
    for name in ("torch", "transformers", "jax", "keras", "datasets", "joblib", "sklearn"):
        assert (f"  {name} " in listed, f"`{name}`" in table) == (True, True)
    assert "mxnet" not in listed


@recorded
def test_a_serial_search_whose_library_spins_on_the_other_core_is_offered_workers(sw):
    report = sw.record("""
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
import warnings
warnings.simplefilter("ignore")
GridSearchCV(LogisticRegression(max_iter=200), {"C": [1.5**n for n in range(12)]}).fit(*load_digits(return_X_y=True))
""")
    fix = report["fixes"][0]
    assert (fix["code"], fix["basis"], fix["speedup"]) == ("GridSearchCV(..., n_jobs=2)", "untested", None)
