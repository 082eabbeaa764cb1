"""`tune` on generation and maps. Which settings win depends on speeds, so CI asks only what is tried."""

import json

import pytest
from support import PYTHON

JOBS = {
    "use_cache": """
import torch, transformers as hf
model = hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=2, n_embd=128, n_head=2, vocab_size=500)).eval()
model.generate(torch.ones(4, 200, dtype=torch.long), use_cache=False, min_new_tokens=16, max_new_tokens=16)
""",
    "num_proc": """
import time, datasets
def load(row): time.sleep(0.02); return {"twice": 2 * row["i"]}
datasets.Dataset.from_dict({"i": range(60)}).map(load)
""",
    "n_jobs": """
import time, joblib
def load(number): time.sleep(0.1); return number
joblib.Parallel()(joblib.delayed(load)(each) for each in range(16))
""",
}
UNITS = {"use_cache": "token", "num_proc": "row", "n_jobs": "task"}


def tune(sw, setting, source):
    done = sw("tune", "--only", setting, "--json", "--", PYTHON, sw.script(source))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("setting", ["use_cache", "num_proc"])
def test_a_single_call_is_repeated_to_try_its_setting(sw, setting):
    result = tune(sw, setting, JOBS[setting])
    trial = result["trials"][0]
    assert (result["unit"], trial["setting"], trial["line"]["line"]) == (UNITS[setting], setting, 4)
    assert trial["speedup"] > 0
    if setting == "num_proc":
        assert (result["measures"], result["map_s"]) == ("map", pytest.approx(60 / result["baseline_per_s"], rel=0.01))
    else:
        assert (result["measures"], result["map_s"]) == ("steps", None)


@pytest.mark.soak
@pytest.mark.parametrize("setting", JOBS)
def test_the_setting_wins(sw, setting):
    result = tune(sw, setting, JOBS[setting])
    assert (result["unit"], list(result["settings"]), result["low"] > 1.1) == (UNITS[setting], [setting], True)


@pytest.mark.soak
def test_workers_that_change_the_outputs_are_rejected(sw):
    result = tune(sw, "num_proc", JOBS["num_proc"].replace('2 * row["i"]', "__import__('os').getpid()"))
    assert (result["settings"], "outputs differ" in result["trials"][0]["reason"]) == ({}, True)


@pytest.mark.soak
@pytest.mark.parametrize(("more", "is_kept"), [("0", True), ("os.getpid()", False)])
def test_only_the_global_generator_excuses_other_outputs_from_workers(sw, more, is_kept):
    task = f"return resample(list(range(1000)))[0] + {more}"
    source = "import os\nfrom sklearn.utils import resample" + JOBS["n_jobs"].replace("return number", task)
    source = source.replace("sleep(0.1)", "sleep(0.3)")  # Each worker takes over a second to import scikit-learn.
    trial = tune(sw, "n_jobs", source)["trials"][0]
    assert ("outputs differ" not in (trial["reason"] or "")) == is_kept
    assert trial["effect_on_results"] == "random_stream" or not is_kept
