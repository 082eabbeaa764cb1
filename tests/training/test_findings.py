"""Each planted fault is named with its line, and its healthy twin draws no finding."""

import textwrap

import pytest
from pytest import approx  # noqa: PT013
from support import PYTHON, ROOT, recorded

LOOP = """
model = Model(0.01, 0.01)
optimizer = sgd(model)
number = 0
for epoch in range(epochs):
    for batch in batches:
        step(model, optimizer, batch)
        number += 1
        after_step()
"""

# The set-up, which sees FAULTY; the finding; the function to blame; and words of the remedy.
SITUATIONS = {
    "a loader inside the loop": (
        """
        def augment(index):
            end = time.thread_time() + 0.003
            while time.thread_time() < end:
                sum(range(5_000))
        batches = loader(80, augment, num_workers=0 if FAULTY else 1)
        """,
        ("input", "loader", "augment", "num_workers=1"),
    ),
    "too few workers": (
        """
        def fetch(index):
            time.sleep(0.012)
        batches = loader(50 if FAULTY else 100, fetch, num_workers=1 if FAULTY else 3)
        """,
        ("input", "loader", "fetch", "Set num_workers="),
    ),
    "workers that start again": (
        """
        def open_index(worker):
            time.sleep(0.3)
        epochs, batches = 6, loader(12, num_workers=2, worker_init_fn=open_index, persistent_workers=not FAULTY)
        """,
        ("worker_restart", "loader", "open_index", "persistent_workers=True"),
    ),
    "a pool in each worker": (
        """
        def widen(worker):
            torch.set_num_threads(8 if FAULTY else 1)
        def blur(index):
            for _ in range(4 if FAULTY else 1):
                torch.ones(400, 400) @ torch.ones(400, 100)
        os.environ["KMP_BLOCKTIME"] = "200"
        batches = loader(60, blur, num_workers=2, worker_init_fn=widen)
        """,
        ("oversubscription", "loader", "blur", "one thread in each worker"),
    ),
    "a blocking save": (
        """
        def after_step():
            if number % (10 if FAULTY else 40) == 0:
                torch.save(SlowToSave(0.06), "saved.pt")
        batches = loader(81)
        """,
        ("checkpoint", "trainer", "__reduce__", "Save less often"),
    ),
    "frequent evaluation": (
        """
        def after_step():
            if number % (5 if FAULTY else 30) == 0:
                evaluate(model, [a_batch()] * 8)
        batches = loader(61)
        """,
        ("evaluation", "trainer", "forward", "Evaluate less often"),
    ),
    "long-lived objects": (
        """
        index = [[each] for each in range(1_000_000)]
        def after_step():
            if number == 1 and not FAULTY:
                gc.freeze()
            if number % 8 == 0:
                gc.collect()
        batches = loader(64)
        """,
        ("gc", "trainer", "after_step", "gc.freeze()"),
    ),
    "a slow set-up": (
        """
        def build_index():
            time.sleep(4 if FAULTY else 0.2)
        build_index()
        batches = loader(50)
        """,
        ("startup", "trainer", "build_index", "cache"),
    ),
    "logging at every step": (
        """
        def after_step():
            if FAULTY or number % 30 == 0:
                time.sleep(0.03)
        batches = loader(50)
        """,
        ("stage_wait", "trainer", "after_step", "less often"),
    ),
}


def script_of(situation, faulty):
    setup = textwrap.dedent(SITUATIONS[situation][0])
    return f"FAULTY = {faulty}\nepochs, after_step = 1, lambda: None\n{setup}{LOOP}"


@recorded
def test_a_long_time_after_the_last_step_is_told(train):
    report = train("""
        model = Model()
        optimizer = sgd(model)
        for batch in loader(30, lambda index: time.sleep(0.01)):
            step(model, optimizer, batch)
        time.sleep(5)
    """)
    assert report.verdict == ("input", "loader")
    assert "came after the last step" in report["verdict"]["elsewhere"]


@recorded
@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_planted_fault_is_named_with_its_line_its_cost_and_its_setting(train, situation):
    cause, target, function, remedy = SITUATIONS[situation][1]
    report = train(script_of(situation, True), options=["--price", "3600"])
    assert report.verdict == (cause, target)
    finding = report["findings"][0]
    assert (report.causes, finding["line"]["function"]) == ([cause], function)
    assert remedy in finding["remedy"]
    assert report.stages["loader"]["replicas"] == max(report["run"]["settings"]["workers"], 1)
    assert 0 < finding["lost_s"] == approx(finding["lost_usd"])


@recorded
@pytest.mark.parametrize("situation", SITUATIONS)
def test_its_healthy_twin_draws_no_finding(train, situation):
    report = train(script_of(situation, False))
    assert report["findings"] == []
    assert report["verdict"]["target"] == "trainer"
    assert report["quality"]["not_checked"]


@recorded
@pytest.mark.parametrize(("size", "fixes"), [(None, []), (8, ["num_workers"])])
def test_a_dataset_that_caches_its_samples_is_not_advised_workers(train, size, fixes):
    report = train(f"""
        import functools
        class Samples(torch.utils.data.Dataset):
            def __len__(self): return 240
            @functools.lru_cache({size})
            def __getitem__(self, index):
                time.sleep(0.01)
                return torch.ones(4)
        model = torch.nn.Linear(4, 1)
        optimizer = sgd(model)
        for batch in torch.utils.data.DataLoader(Samples(), 4):
            model(batch).sum().backward()
            optimizer.step()
    """)
    assert (report.verdict, [each["setting"] for each in report["fixes"]][:1]) == (("input", "loader"), fixes)
    assert ("__getitem__ caches" in report["verdict"]["remedy"]) == (size is None)


@recorded
def test_reads_that_slow_down_in_mid_run_are_storage_from_that_step(train):
    report = train("""
        def read_file(index):
            if index >= 4 * 70:
                time.sleep(0.02)
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        for batch in loader(100, read_file, num_workers=1):
            step(model, optimizer, batch)
    """)
    verdict = report["verdict"]
    assert (report.verdict, verdict["line"]["function"]) == (("input", "loader"), "read_file")
    assert int(verdict["evidence"].split()[2]) == approx(71, abs=3)
    assert "storage" in verdict["evidence"]
    assert "local disk" in verdict["remedy"]


@recorded
@pytest.mark.parametrize("dynamic", [False, True])
def test_ever_new_lengths_recompile_and_padding_is_not_promised(train, dynamic):
    report = train(f"""
        layers = Model().layers
        model = torch.compile(layers, backend="aot_eager", dynamic={dynamic})
        optimizer = sgd(layers)
        for number in range(40):
            values = torch.randn(4 + number // 6, 4)
            loss = model(values).square().mean()
            time.sleep(0.02)
            loss.backward()
            optimizer.step()
    """)
    assert report.causes == ([] if dynamic else ["recompile"])
    assert report["training"]["steps"] == 40
    if not dynamic:
        assert "in 6 steps" in report["verdict"]["evidence"]
        assert "dynamic=True" in report["verdict"]["remedy"]
        assert "pad" not in report["verdict"]["remedy"]


@recorded
def test_a_loss_that_turns_nan_outranks_speed(train):
    report = train("""
        model = Model(0.002, 0.002)
        optimizer = sgd(model)
        for number, batch in enumerate(loader(40, lambda _: time.sleep(0.002)), 1):
            step(model, optimizer, (batch[0] * float("nan"), batch[1]) if number == 25 else batch)
    """)
    assert report.verdict == ("divergence", "trainer")
    assert "NaN since step 25" in report["verdict"]["summary"]
    assert (report["metrics"]["loss"]["nonfinite"], sorted(report.causes)) == (16, ["divergence", "input"])


@recorded
def test_a_worker_that_hangs_is_shown_where_it_stands(sw):
    source = """
        from parts import *
        def read_forever(index):
            if index == 40:
                print(os.getppid(), flush=True)
                time.sleep(100)
        model = Model()
        optimizer = sgd(model)
        for batch in loader(20, read_forever, num_workers=1):
            step(model, optimizer, batch)
    """
    report = sw.record_until(source, lambda live: live["verdict"]["cause"] == "hang")
    assert (report.verdict, report["verdict"]["line"]["function"]) == (("hang", "loader"), "read_forever")
    assert "loader: read_forever, job.py:6" in sw("report").stdout


@recorded
def test_hot_lines_are_within_ten_points_on_python_mixed_with_calls_that_release_the_gil(sw):
    done = sw("run", "--quiet", "--", PYTHON, ROOT / "benchmarks" / "mixed_job.py", "8")
    shares = {}
    for line in sw.report().stages["main"]["hot_lines"]:
        shares[line["function"]] = shares.get(line["function"], 0) + line["share"]
    assert shares["interpret"] == approx(float(done.stdout), abs=0.1)
