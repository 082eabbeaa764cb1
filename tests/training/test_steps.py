"""Steps, phases and metrics of plain PyTorch loops, in the shapes that people write them."""

import csv
import math

import pytest
from pytest import approx  # noqa: PT013
from support import recorded


@recorded(live=True)
def test_phases_are_within_two_points_of_the_delays_planted(train):
    report = train("""
        from collections import Counter
        from contextlib import contextmanager
        spent = Counter()
        @contextmanager
        def timed(phase):
            began = time.perf_counter()
            yield
            spent[phase] += time.perf_counter() - began
        model = Model(0.02, 0.03)
        optimizer = SlowOptimizer(model.parameters(), lr=0.01)
        optimizer.seconds = 0.015
        batches, held_out = loader(10, lambda _: time.sleep(0.006)), loader(3, lambda _: time.sleep(0.01))
        for epoch in range(3):
            rows = iter(batches)
            for _ in batches.batch_sampler:
                with timed("input"): batch = next(rows)
                with timed("other"): time.sleep(0.01)
                with timed("forward"): loss = loss_of(model, batch)
                with timed("backward"): loss.backward()
                with timed("optimizer"): optimizer.step()
                with timed("other"): optimizer.zero_grad(); time.sleep(0.01)
            with timed("evaluation"): last = evaluate(model, held_out)
            with timed("other"): time.sleep(0.1)
            with timed("checkpoint"): torch.save(SlowToSave(0.15), "saved.pt")
        print(json.dumps({"spent": spent, "eval_loss": last, "loss": loss.item()}))
    """)
    training, spent = report["training"], report.truth["spent"]
    assert sum(training["phases"].values()) == approx(1)
    step_ms = training["by_rank"][0]["step_ms"]
    loop_s = sum(spent.values())
    assert (training["steps"], training["cold_steps"], training["epoch"]) == (30, 2, 3)
    assert report["throughput"]["samples_per_s"] == approx(4 * report["throughput"]["per_s"])
    assert report["metrics"]["loss"]["last"] == report.truth["loss"]
    assert report["metrics"]["eval_loss"]["last"] == approx(report.truth["eval_loss"])
    assert report["metrics"]["eval_loss"]["count"] == 3
    assert report["metrics"]["lr"]["last"] == 0.01
    assert (report.stages["loader"]["items"], report.stages["eval_loader"]["items"]) == (30, 9)
    assert report["run"]["settings"].items() >= {"batch_size": 4, "workers": 0, "precision": "float32"}.items()
    assert report["run"]["settings"]["tensors_per_batch"] == 2
    if report.is_recorded:
        for phase in ("input", "forward", "backward", "optimizer", "evaluation", "checkpoint"):
            assert training["phases"][phase] * report["run"]["wall_s"] / loop_s == approx(
                spent[phase] / loop_s, abs=0.02
            )
        assert step_ms["other"] == approx(20 + 200 / 28, abs=4)
        assert training["step_p50_ms"] == approx(110, rel=0.15)


@recorded(live=True)
def test_accumulation_counts_each_update_once_and_a_slow_validation_is_no_input_wait(train):
    report = train("""
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        batches = loader(16, num_workers=1, persistent_workers=True)
        held_out = loader(4, lambda _: time.sleep(0.02), num_workers=2, persistent_workers=True)
        for epoch in range(4):
            model.train()
            for number, batch in enumerate(batches, 1):
                (loss_of(model, batch) / 4).backward()
                if number % 4 == 0:
                    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
            model.eval()
            for batch in held_out:
                with torch.no_grad():
                    model(batch[0])
        print(json.dumps({"norm": norm.item()}))
    """)
    training = report["training"]
    assert training["steps"] == 16
    assert report["throughput"]["samples_per_s"] == approx(16 * report["throughput"]["per_s"])
    assert report["metrics"]["grad_norm"]["last"] == report.truth["norm"]
    stages = report.stages
    assert [(stages[name]["replicas"], stages[name]["items"]) for name in ("loader", "eval_loader")] == [
        (1, 64),
        (2, 16),
    ]
    assert {name: each["capacity"] for name, each in report.channels.items()} == {
        "loader->trainer": 2,
        "eval_loader->trainer": 4,
    }
    if report.is_recorded:
        assert training["by_rank"][0]["step_ms"]["evaluation"] > 3 * training["by_rank"][0]["step_ms"]["input"]
        assert report.causes == ["evaluation"]


@recorded(live=True)
def test_a_loop_with_no_loader_has_unknown_input_its_true_loss_and_a_skipped_amp_step(train):
    report = train("""
        from tqdm import trange
        model = Model(0.004, 0.004)
        optimizer = sgd(model)
        scaler = torch.amp.GradScaler("cpu")
        for number in trange(30, disable=True):
            if number % 10 == 0:
                held_out = evaluate(model, [a_batch() for _ in range(5)])
            losses = []
            for _ in range(3):
                loss = loss_of(model, a_batch())
                losses.append(loss.item())
                scaler.scale(loss / 3).backward()
            if number == 12:
                next(model.parameters()).grad[0] = float("inf")
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        print(json.dumps({"loss": sum(losses) / 3, "eval_loss": held_out}))
    """)
    training = report["training"]
    assert (training["steps"], training["skipped_steps"], training["total_steps"]) == (29, 1, 30)
    assert training["phases"]["input"] is None
    assert report["metrics"]["loss"]["last"] == approx(report.truth["loss"], rel=1e-5)
    assert report["metrics"]["eval_loss"]["last"] == approx(report.truth["eval_loss"], rel=1e-5)
    assert report["throughput"]["samples_per_s"] == approx(12 * report["throughput"]["per_s"])
    if report.is_recorded:
        assert training["step_p99_ms"] < 1.8 * training["step_p50_ms"]
        assert training["phases"]["evaluation"] * report["run"]["wall_s"] == approx(15 * 0.0045, rel=0.3)
        assert report["findings"] == []


LOOPS = {
    "two optimizers": """
        critic = Model(0.005, 0.005)
        second = sgd(critic)
        for batch in loader(20):
            with torch.no_grad():
                model(batch[0])
            step(critic, second, batch)
            step(model, optimizer, batch)
    """,
    "an optimizer that wraps others": """
        class Both(torch.optim.Optimizer):
            def __init__(self, *inner):
                self.inner = inner
                super().__init__(model.parameters(), {"lr": 0.01})
            def step(self):
                for each in self.inner:
                    each.step()
        both = Both(sgd(model.layers[0]), sgd(model.layers[2]))
        for batch in loader(20):
            step(model, both, batch)
    """,
    "no optimizer": """
        del optimizer
        gc.collect()
        for batch in loader(20):
            loss_of(model, batch).backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= 0.01 * parameter.grad
    """,
    "an iterable dataset": """
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(zip(torch.randn(40, 4), torch.randn(40, 1)))
        for batch in DataLoader(Stream(), 4, num_workers=2):
            step(model, optimizer, batch)
    """,
    "a closure": """
        for batch in loader(20):
            optimizer.step(lambda: loss_of(model, batch).backward())
    """,
    "a loader that is cycled": """
        import itertools
        for batch in itertools.islice(itertools.cycle(loader(5)), 20):
            step(model, optimizer, batch)
    """,
    "a model left in eval mode": """
        model.eval()
        for epoch in range(2):
            for batch in loader(10):
                step(model, optimizer, batch)
    """,
    "a teacher": """
        teacher = Model(0.005, 0).eval()
        for batch in loader(20):
            with torch.no_grad():
                target = teacher(batch[0])
            step(model, optimizer, (batch[0], target))
    """,
}


def test_each_shape_of_loop_makes_one_step_for_each_batch(sw):
    # One process, since torch takes seconds to import; each loop is a run of its own.
    lines = ["import gc, stallwatch, torch", "from parts import *"]
    for number, source in enumerate(LOOPS.values()):
        lines += [f"def loop_{number}():", "        model = Model(0.005, 0.005); optimizer = sgd(model)", source]
        lines += [f"with stallwatch.record('loop{number}', quiet=True): loop_{number}()", "gc.collect()"]
    done = sw.bare("python", sw.script("\n".join(lines)))
    assert (done.returncode, done.stderr) == (0, "")
    for number, name in enumerate(LOOPS):
        report = sw.report(f"loop{number}")
        training = report["training"]
        assert (name, training["steps"], training["phases"]["evaluation"], report.unseen) == (name, 20, 0, "")
        assert report["throughput"]["samples_per_s"] == approx(4 * report["throughput"]["per_s"]), name
        assert training["by_rank"][0]["step_ms"]["forward"] > 5, name


@recorded(live=True)
def test_two_loaders_two_terms_and_a_validation_with_gradients(train):
    report = train("""
        from torch.fx.experimental.proxy_tensor import make_fx
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        labelled, unlabelled = loader(10, num_workers=1), loader(10)
        held_out = loader(4, lambda _: time.sleep(0.01))
        for epoch in range(3):
            for first, second in zip(labelled, unlabelled):
                terms = loss_of(model, first), loss_of(model, second)
                for term in terms:
                    term.backward()
                optimizer.step()
                optimizer.zero_grad()
            for batch in held_out:
                loss_of(model, batch)
            make_fx(lambda values: values.sum().backward())(torch.ones(2, requires_grad=True))
        print(json.dumps({"loss": sum(terms).item()}))
    """)
    stages, step_ms = report.stages, report["training"]["by_rank"][0]["step_ms"]
    assert report["metrics"]["loss"]["last"] == approx(report.truth["loss"])
    assert report["throughput"]["samples_per_s"] == approx(8 * report["throughput"]["per_s"])
    assert (report["run"]["settings"]["workers"], stages["trainer"]["replicas"]) == (1, 1)
    if report.is_recorded:
        assert step_ms["evaluation"] == approx(2 * 4 * 46 / 28, rel=0.15)


def test_a_validation_that_is_left_before_its_end_adds_no_samples(train):
    report = train("""
        model = Model(0.002, 0.002)
        optimizer = sgd(model)
        for epoch in range(3):
            for batch in loader(6, num_workers=1):
                loss_of(model, batch).backward()
                optimizer.step()
            with torch.no_grad():
                for _, batch in zip(range(4), loader(4, num_workers=1)):
                    loss_of(model, batch)
        print("{}")
    """)
    assert report["throughput"]["samples_per_s"] == approx(4 * report["throughput"]["per_s"])


def test_a_quick_loop_keeps_each_loss_whatever_kind_of_tensor_holds_it(sw, train):
    report = train("""
        kinds = [
            lambda loss: loss,
            lambda loss: loss.double(),
            lambda loss: loss.bfloat16(),
            lambda loss: loss.reshape(1, 1),
            lambda loss: torch.stack([2 * loss, loss])[1],
        ]
        model = torch.nn.Linear(1, 1)
        optimizer, losses = sgd(model), []
        for step, batch in enumerate(torch.utils.data.DataLoader(torch.rand(1000, 1))):
            optimizer.zero_grad()
            loss = kinds[step // 100 % 5](model(batch).square().sum())
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(json.dumps(losses))
    """)
    rows = csv.DictReader(sw("export", "--to", "csv").stdout.splitlines())
    assert [float(row["value"]) for row in rows if row["name"] == "loss"] == approx(report.truth, rel=1e-6)
    assert report.stages["loader"]["items"] == 1000


def check_stream(train, every, sleep_s, width):
    report = train(f"""
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                for number in range(3000):
                    if number % {every} == 0:
                        time.sleep({sleep_s})
                    yield number

        torch.set_num_threads(1)
        model = torch.nn.Linear({width}, {width})
        optimizer, values = sgd(model), torch.rand(32, {width})
        for _ in torch.utils.data.DataLoader(Stream(), batch_size=None):
            optimizer.zero_grad()
            model(values).square().mean().backward()
            optimizer.step()
    """)
    assert report.verdict[0] == "input"
    assert "mostly waiting" in report["verdict"]["evidence"]
    assert report["run"]["settings"]["tensors_per_batch"] == 0
    # A single worker needs no sharding.
    adds_several = any(fix["setting"] == "num_workers" and int(fix["new_value"]) > 1 for fix in report["fixes"])
    assert ("its own part of the IterableDataset" in report["verdict"]["remedy"]) == adds_several


@recorded
@pytest.mark.parametrize(("every", "sleep_s", "width"), [(6, 0.004, 256), (60, 0.04, 256), (1, 0.0001, 256)])
def test_a_stream_that_sleeps_now_and_then_is_not_given_the_trainers_cpu_time(train, every, sleep_s, width):
    check_stream(train, every, sleep_s, width)


@pytest.mark.soak
@pytest.mark.xfail(reason="on a fast CPU the whole step is shorter than the gap between two readings of the CPU clock")
def test_a_stream_that_sleeps_in_a_very_brief_step_is_not_given_the_trainers_cpu_time(train):
    check_stream(train, 1, 0.0001, 8)


@recorded(live=True)
def test_optimizers_that_step_inside_backward_make_one_step_whose_time_is_theirs(train):
    report = train("""
        model = Model(0.005, 0.005)
        SlowOptimizer.seconds = 0.005
        optimizers = {each: SlowOptimizer([each], lr=0.01) for each in model.parameters()}
        for each in optimizers:
            each.register_post_accumulate_grad_hook(lambda done: optimizers[done].step())
        for batch in loader(20):
            loss_of(model, batch).backward()
    """)
    assert report["training"]["steps"] == report["metrics"]["loss"]["count"] == 20
    if report.is_recorded:
        step_ms = report["training"]["by_rank"][0]["step_ms"]
        assert (step_ms["optimizer"], step_ms["backward"]) == (approx(21.5, abs=2.5), approx(6, abs=2))


@recorded(live=True)
def test_steps_that_raise_and_a_caught_out_of_memory_error_are_messages_and_no_death(train):
    report = train("""
        class Fragile(Model):
            def forward(self, values):
                if len(values) > 4:
                    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
                return super().forward(values)
        model = Fragile(0.005, 0.005)
        optimizer = sgd(model)
        kept = []
        for size in (8, 4):
            try:
                for number, batch in enumerate(DataLoader(Rows(80), size)):
                    if number == 5:
                        try:
                            optimizer.step(lambda: 1 / 0)
                        except ZeroDivisionError:
                            pass
                    step(model, optimizer, batch)
                    time.sleep(0.002)
            except torch.OutOfMemoryError as error:
                kept.append(error)
    """)
    assert (report["run"]["state"], report["training"]["steps"]) == ("finished", 20)
    assert any("CUDA out of memory" in message["text"] for message in report["messages"])
    if report.is_recorded:
        assert report["findings"] == []
        step_ms = report["training"]["by_rank"][0]["step_ms"]
        assert (step_ms["forward"], step_ms["other"]) == (approx(5.5, abs=1.5), approx(2.5, abs=1))


@recorded
def test_a_wait_for_a_prefetching_thread_is_input_and_blames_the_loaders_line(train):
    report = train("""
        import queue, threading
        def fetch_slowly(index):
            time.sleep(0.01)
        def prefetch(batches, ready):
            for batch in batches:
                ready.put(batch)
            ready.put(None)
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        ready = queue.Queue(2)
        threading.Thread(target=prefetch, args=(loader(40, fetch_slowly), ready)).start()
        while (batch := ready.get()) is not None:
            step(model, optimizer, batch)
    """)
    assert report.verdict == ("input", "prefetch")
    assert report["verdict"]["line"]["function"] == "fetch_slowly"
    assert report["training"]["by_rank"][0]["step_ms"]["input"] == approx(30, abs=5)


def test_a_resumed_run_goes_on_from_its_step_with_the_schedulers_total(train):
    report = train("""
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 500)
        schedule.load_state_dict({**schedule.state_dict(), "last_epoch": 200})
        for batch in loader(20):
            step(model, optimizer, batch)
            schedule.step()
    """)
    training = report["training"]
    assert (training["steps"], training["resumed_from"], training["total_steps"]) == (220, 200, 500)
    assert (report["throughput"]["count"], report["metrics"]["loss"]["last_step"]) == (20, 220)


def test_a_scheduler_or_a_bar_for_each_epoch_is_no_total_of_steps(train):
    report = train("""
        import itertools
        from tqdm import tqdm
        model = Model(0.002, 0.002)
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
        endless = iter(DataLoader(Rows(40), 4, sampler=itertools.cycle(range(40))))
        def one_epoch(accumulation):
            for number in tqdm(range(1, 101), disable=True):
                loss_of(model, next(endless)).backward()
                if number % accumulation == 0:
                    optimizer.step()
                if number == 48:
                    return
        for epoch in range(2):
            one_epoch(epoch + 1)
            schedule.step()
    """)
    assert (report["training"]["steps"], report["training"]["total_steps"]) == (72, None)


@recorded
@pytest.mark.parametrize("source", ["bar", "option"])
def test_the_eta_at_a_quarter_allows_for_evaluations_and_checkpoints(sw, train, source):
    report = train(
        f"""
        from tqdm import trange
        model = Model(0.005, 0.005)
        optimizer = sgd(model)
        for number in {"trange(1, 321, disable=True)" if source == "bar" else "range(1, 321)"}:
            step(model, optimizer, a_batch())
            if number % 30 == 0:
                evaluate(model, [a_batch()] * 30)
            if number % 64 == 0:
                torch.save(SlowToSave(0.3), "saved.pt")
    """,
        options=["--price", "3600", *(["--total-steps", "320"] if source == "option" else [])],
    )
    began_s, ended_s = report["verdict"]["from_s"], report["verdict"]["to_s"] + 0.3
    quarter = sw.report("--to", f"{began_s + (ended_s - began_s) / 4:.3f}")
    recorded_s = quarter["cost"]["spent_usd"]
    assert quarter["training"]["total_steps"] == 320
    assert quarter["training"]["eta_s"] == approx(ended_s - recorded_s, rel=0.1)
    assert quarter["cost"]["projected_usd"] == approx(recorded_s + quarter["training"]["eta_s"])
    assert report["training"]["eta_s"] == 0


def test_what_the_script_logs_is_kept_with_its_nans_and_its_warnings_and_its_end_are_messages(train):
    report = train(
        """
        import warnings, wandb
        from torch.utils.tensorboard import SummaryWriter
        model = Model(0.001, 0.001)
        optimizer = sgd(model)
        board = SummaryWriter("board")
        wandb.init(mode="offline", settings=wandb.Settings(silent=True, console="off"))
        for number, batch in enumerate(loader(6), 1):
            step(model, optimizer, batch)
            board.add_scalar("Loss/val", torch.tensor(1 / number), number)
            board.add_scalars("accuracy", {"top1": float("nan")}, number)
            wandb.log({"reward": {"mean": number}, "caption": "text"})
        with warnings.catch_warnings(record=True):
            warnings.warn("never shown")
        warnings.warn("the key is hf_AbCdEfGhIjKlMnOpQrStUv")
        raise ValueError("bad shard")
    """,
        status=1,
    )
    metrics = report["metrics"]
    assert (metrics["eval_loss"]["last"], metrics["eval_loss"]["last_step"]) == (approx(1 / 6), 6)
    assert (metrics["accuracy/top1"]["nonfinite"], metrics["accuracy/top1"]["last"]) == (6, "nan")
    assert (metrics["reward/mean"]["last"], "caption" in metrics) == (6, False)
    assert math.isfinite(metrics["loss"]["last"])
    said = [(message["level"], message["text"].partition(" (job.py")[0]) for message in report["messages"]]
    assert said[-2:] == [("warning", "UserWarning: the key is ***"), ("error", "ValueError: bad shard")]
    assert "never shown" not in str(said)


def test_most_steps_run_none_of_the_hooks_python_whatever_the_loop(train):
    report = train("""
        import sys
        noticed, step = set(), 0
        # A profiler cannot see the hooks, so each function that the extension calls is made to tell.
        native, guard = sys.modules["_stallwatch._native"], sys.modules["_stallwatch.hooks.patching"].guard
        def telling(function):
            return guard(lambda *args: (noticed.add(step), function(*args))[1])
        for module in [each for name, each in sys.modules.items() if name.startswith("_stallwatch.hooks.training.")]:
            for name, function in vars(module).items():
                try:
                    # Reviews come by the clock, so a slow machine has more of them.
                    name == "review_progress" or native.set_callback(name, telling(function))
                except KeyError:
                    pass
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        optimizer, scaler = sgd(model), torch.amp.GradScaler("cpu", init_scale=2)
        loaded = torch.utils.data.DataLoader(torch.ones(2000, 4), 4)
        for number, batch in enumerate(each for part in ([torch.ones(4, 4)] * 500, loaded) for each in part):
            scaler.scale(model(batch).sum().double() / 2).backward()
            if number % 2:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
                step += 1
        print(json.dumps(sorted(noticed)))
    """)
    assert report["training"]["steps"] == report["metrics"]["grad_norm"]["count"] == 500
    assert 0 < len(report.truth) < 40
