"""The agent inside a trial, asked directly, so that no answer here depends on a speed."""

import json
import os
import socket
import subprocess
import sys
import textwrap

import pytest
from support import PYTHON

LOOP = """
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
while True:
    for batch in torch.utils.data.DataLoader(rows, batch_size=2):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
"""


class Ranks:
    def __init__(self, sw, source, launcher, count):
        script = sw.script("import os, torch\nfrom torch import nn\n" + textwrap.dedent(source) + LOOP)
        cores = ",".join(map(str, os.sched_getaffinity(0)))
        folder = os.open(sw.folder, os.O_PATH)
        with socket.create_server(f"/proc/self/fd/{folder}/socket", family=socket.AF_UNIX) as listener:
            os.close(folder)
            variables = sw.env | {"STALLWATCH_TRIAL": str(sw.folder), "STALLWATCH_CORES": cores}
            self.job = subprocess.Popen(
                [sw.command, "run", "--quiet", "--", *launcher, script], env=variables, cwd=sw.folder
            )
            listener.settimeout(300)
            self.streams = [listener.accept()[0].makefile("rw") for _ in range(count)]
        self.greetings = [json.loads(stream.readline()) for stream in self.streams]

    def ask_all(self, **request):
        for stream in self.streams:
            print(json.dumps(request), file=stream, flush=True)
        return [next(each for each in map(json.loads, stream) if "event" not in each) for stream in self.streams]

    def measure(self, steps=4, **settings):
        return self.ask_all(do="measure", settings=settings, warm=1, steps=steps)[0]

    def offers(self):
        self.measure()
        offers = self.ask_all(do="offer", settings={}, cores=2, is_asked_for=True)[0]["offers"]
        return {each["setting"]: each for each in offers}

    def check(self, setting, value):
        return self.ask_all(do="check", setting=setting, before={}, after={setting: value})[0]


@pytest.fixture
def trial(sw):
    started = []

    def start(source, launcher=(PYTHON,), count=1):
        started.append(Ranks(sw, source, launcher, count))
        return started[-1]

    yield start
    for each in started:
        each.job.terminate()
        each.job.wait()


def rows_that(give, setup="pass"):
    return f"""
        class Rows(torch.utils.data.Dataset):
            def __init__(self): {setup}
            def __len__(self): return 40
            def __getitem__(self, index): return {give}
        rows, model = Rows(), nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5))
    """


def test_each_setting_that_tune_knows_is_offered_by_the_agent_and_documented(sw):
    from stallwatch.trials import offers

    names = sw("complete", "tune", "--only", "").stdout.split()
    assert {*offers._OFFERS, "spinning", "use_cache", "num_proc", "n_jobs"} == set(names)
    manual = open(os.path.join(os.path.dirname(__file__), "../../docs/tune.md")).read()  # noqa: SIM115
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_settings_switch_on_and_off_in_mid_epoch_and_pass_their_checks(trial):
    job = trial(rows_that("torch.full((3, 8, 8), index / 40) + torch.rand(1)"))
    offers = job.offers()
    assert {"num_workers", "optimizer", "channels_last", "compile"} <= set(offers)
    assert not {"trim_padding", "attention", "cuda_graphs", "pin_memory", "detect_anomaly"} & set(offers)
    assert offers["num_workers"]["line"].endswith("job.py:12")
    untuned_form = job.ask_all(do="check", setting=None, before={}, after={})
    settings = {"num_workers": "2", "persistent_workers": "on", "optimizer": "fused", "channels_last": "on"}
    for chosen in (settings, {}, settings):
        block = job.measure(steps=25, **chosen)
        assert (block["steps"], block["samples"], block["applied"], block["declined"]) == (25, 50, list(chosen), {})
    assert job.check("num_workers", "2") == {"changes_random_stream": True}
    assert job.check("channels_last", "on")["difference"] < 1e-3
    assert job.check("optimizer", "fused")["difference"] < 1e-2
    assert 1e-3 < job.check("precision", "bf16")["difference"] < 0.2
    assert job.ask_all(do="check", setting=None, before={}, after=settings) == untuned_form
    assert len(untuned_form[0]["form"]) == 4


def test_a_setting_that_changes_the_samples_or_the_outputs_fails_its_check(trial):
    source = rows_that("torch.full((3, 8, 8), index + (torch.utils.data.get_worker_info() is not None)).float()")
    job = trial(
        source + "    model.register_forward_hook(lambda _, given, out: out * (2 - given[0].is_contiguous()))\n"
    )
    job.measure()
    assert "other samples" in job.check("num_workers", "2")["problem"]
    assert "outputs differ" in job.check("channels_last", "on")["problem"]


@pytest.mark.parametrize(
    ("give", "setup", "obstacle"),
    [
        ("self.cache.setdefault(index, torch.ones(3, 8, 8))", "self.cache = {}", "stores what it reads in `cache`"),
        ("torch.ones(3, 8, 8)", "self.file = open(__file__)", "open file `file`"),
    ],
)
def test_a_dataset_that_workers_would_break_gets_none(trial, give, setup, obstacle):
    assert obstacle in trial(rows_that(give, setup)).offers()["num_workers"]["obstacle"]


def test_all_ranks_switch_at_the_same_step(sw, trial):
    source = (
        rows_that("torch.randn(3, 8, 8)")
        + """
        torch.distributed.init_process_group("gloo")
        log = open(f"rank{os.environ['RANK']}", "w", buffering=1)
        model[0].register_forward_pre_hook(lambda _, given: print(int(given[0].is_contiguous()), end="\\n", file=log))
        model = nn.parallel.DistributedDataParallel(model)
    """
    )
    job = trial(source, (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"), 2)
    assert sorted(each["rank"] for each in job.greetings) == [0, 1]
    for settings in ({}, {"channels_last": "on", "num_workers": "1"}, {}):
        job.measure(steps=2, **settings)
    assert [(sw.folder / f"rank{rank}").read_text().replace("\n", "") for rank in (0, 1)] == ["1111000111"] * 2
    assert "problem" not in job.check("channels_last", "on")
    assert job.measure()["steps"] == 4


def test_a_detectors_samples_are_its_images_and_not_its_objects(trial):
    ranks = trial("""
        class Detector(nn.Conv2d):
            def forward(self, batch): return super().forward(batch["images"])
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 40
            def __getitem__(self, index): return {"boxes": torch.ones(7, 4), "images": torch.ones(3, 4, 4)}
        rows, model = Rows(), Detector(3, 4, 3)
        torch.utils.data._utils.collate.default_collate = lambda rows: {
            "boxes": torch.cat([each["boxes"] for each in rows]), "images": torch.stack([each["images"] for each in rows])
        }
    """)
    block = ranks.measure()
    assert block["samples"] == block["loaded_samples"] == 2 * block["steps"] > 0


def test_a_pair_that_the_collator_stacks_is_loaded_as_one_sample(trial):
    block = trial("""
        rows, model = torch.ones(40, 4), nn.Linear(4, 4)
        collate = torch.utils.data._utils.collate.default_collate
        torch.utils.data._utils.collate.default_collate = lambda rows: collate(rows * 2)
    """).measure()
    assert block["samples"] == 2 * block["loaded_samples"] == 4 * block["steps"] > 0
