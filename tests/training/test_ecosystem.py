"""Steps and losses under fused optimizers, FSDP's scaler, CUDA graphs, torch.compile, torchdata and DeepSpeed."""

import csv
import json
import textwrap

import pytest
from pytest import approx  # noqa: PT013
from support import PYTHON

from devtool import environment

# Each loop is a run of its own in one process, since torch takes seconds to import.
LOOPS = {
    "fused": """
        optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler("cpu")
        scaled_steps(model, optimizer, scaler, losses)
    """,
    "sharded": """
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        scaled_steps(model, sgd(model), ShardedGradScaler("cpu"), losses)
    """,
    "graph": """
        # As on a GPU, the capture runs the step's Python once, and a replay runs none of it but writes its loss again.
        base = torch.cuda.CUDAGraph.__base__
        base.__new__, base.__init__ = lambda kind, *_: object.__new__(kind), lambda *_: None
        base.capture_begin = base.capture_end = lambda *_, **__: None
        base.replay = lambda _: loss.data.fill_(len(losses))
        optimizer, graph = sgd(model), torch.cuda.CUDAGraph()
        losses += [step(model, optimizer, a_batch()) for _ in range(3)]
        graph.capture_begin()
        loss = loss_of(model, a_batch())
        loss.backward()
        optimizer.step()
        graph.capture_end()
        for _ in range(5):
            graph.replay()
            losses.append(loss.item())
    """,
    "device": """
        # As on a GPU, a copy to the host arrives only after later steps have been queued.
        class OnDevice(torch.Tensor):
            is_cpu, is_cuda = False, True
            __torch_function__ = torch._C._disabled_torch_function_impl
        event = lambda: SimpleNamespace(query=lambda due=len(losses) + 2: len(losses) >= min(due, 8))
        torch.cuda.is_current_stream_capturing = lambda: False
        torch.cuda.current_stream = lambda _: SimpleNamespace(record_event=event)
        optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.amp.GradScaler("cpu")
        optimizer.register_step_post_hook(lambda it, *_: setattr(it, "found_inf", it.found_inf.as_subclass(OnDevice)))
        scaled_steps(model, optimizer, scaler, losses, OnDevice)
    """,
    "reset": """
        optimizer = sgd(model)
        for _ in range(4):
            torch.compiler.reset()
            losses.append(step(torch.compile(model.layers, backend="eager"), optimizer, a_batch()))
            losses.append(step(model, optimizer, a_batch()))
    """,
    "limit": """
        torch._dynamo.config.recompile_limit = 4
        optimizer = sgd(model)
        for number in range(8):
            scaled = torch.compile(lambda values, name=str(number): model.layers(values) * int(name), backend="eager")
            losses.append(step(scaled, optimizer, a_batch()))
    """,
}

PREAMBLE = """
import gc, json, stallwatch, torch
from parts import *
from types import SimpleNamespace
truth = {}
def scaled_steps(model, optimizer, scaler, losses, kind=torch.Tensor):
    for number, batch in enumerate(loader(8)):
        loss = loss_of(model, batch)
        losses.append(loss.item())
        scaler.scale(loss.as_subclass(kind)).backward()
        if number == 5:
            next(model.parameters()).grad[0] = float("inf")
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
"""


def losses_of(sw, *run):
    rows = csv.DictReader(sw("export", *run, "--to", "csv").stdout.splitlines())
    return [float(row["value"]) for row in rows if row["name"] == "loss"]


def test_each_library_gives_its_true_steps_and_losses(sw):
    lines = [PREAMBLE]
    for name, source in LOOPS.items():
        lines += [f"def run_{name}(model, losses):", source, f"with stallwatch.record('{name}', quiet=True):"]
        lines += [f"    run_{name}(Model(0, 0), truth.setdefault('{name}', []))", "gc.collect()"]
    sw.env["GLOO_SOCKET_IFNAME"] = "lo"
    done = sw.bare("python", sw.script("\n".join([*lines, "print(json.dumps(truth))"])))
    assert done.returncode == 0, done.stderr
    reports = {name: sw.report(name) for name in LOOPS}
    for name, losses in json.loads(done.stdout).items():
        training, throughput = reports[name]["training"], reports[name]["throughput"]
        skipped = int(name in ("fused", "sharded", "device"))
        assert (name, training["steps"], training["skipped_steps"]) == (name, 8 - skipped, skipped)
        assert losses_of(sw, name) == approx(losses, rel=1e-6), name
        assert throughput["samples_per_s"] == approx(4 * throughput["per_s"]), name
        assert ("CUDA graph" in reports[name].unseen, "hook" in reports[name].unseen) == (name == "graph", False), name
    for name in ("reset", "limit"):
        # A first compile counts as start-up, and a recompile as a part of the step.
        assert reports[name]["training"]["by_rank"][0]["step_ms"]["other"] > 2, name
    assert reports["limit"]["run"]["settings"]["recompile_limit_hit"] is True


@pytest.fixture
def libraries(sw):
    folder = environment.training_libraries()
    sw.env["PYTHONPATH"] += f":{folder}"
    sw.env["PATH"] += f":{folder / 'bin'}"


@pytest.mark.soak
@pytest.mark.usefixtures("libraries")
def test_a_stateful_data_loader_has_its_workers_its_channel_and_its_epochs(train):
    report = train("""
        from torchdata.stateful_dataloader import StatefulDataLoader
        model = Model(0, 0)
        optimizer = sgd(model)
        for persistent in (False, True):
            batches = StatefulDataLoader(Rows(16), 4, shuffle=True, num_workers=2, persistent_workers=persistent)
            for batch in (batch for _ in range(2) for batch in batches):
                step(model, optimizer, batch)
    """)
    assert (report["training"]["steps"], report["training"]["epoch"], report["metrics"]["epoch"]["count"]) == (
        16,
        4,
        16,
    )
    assert (report.stages["loader"]["items"], report.channels["loader->trainer"]["capacity"]) == (16, 4)
    assert report["throughput"]["samples_per_s"] == approx(4 * report["throughput"]["per_s"])


@pytest.mark.soak
@pytest.mark.usefixtures("libraries")
@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_deepspeed_with_parameter_groups_accumulation_and_fp16(sw, stage):
    source = """
        import deepspeed, json, sys
        from parts import *
        deepspeed.get_accelerator().is_fp16_supported = lambda: True
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        model = Model(0, 0).layers
        optimizer = torch.optim.AdamW([{"params": layer.parameters()} for layer in (model[0], model[2])])
        config = {
            "train_micro_batch_size_per_gpu": 4, "gradient_accumulation_steps": 2,
            "zero_optimization": {"stage": int(sys.argv[1])}, "fp16": {"enabled": True, "initial_scale_power": 18}}
        engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
        losses = []
        for values, targets in loader(24):
            loss = nn.functional.mse_loss(engine(values.half()).float(), targets)
            losses.append(loss.item())
            engine.backward(loss)
            engine.step()
        print(json.dumps([engine.global_steps, engine.skipped_steps, losses]))
    """
    sw.env |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": "0", "DS_ACCELERATOR": "cpu"}
    done = sw("run", "--quiet", "--", PYTHON, sw.script(textwrap.dedent(source)), str(stage))
    assert done.returncode == 0, done.stderr
    steps, skipped, losses = json.loads(done.stdout.splitlines()[-1])
    report = sw.report()
    assert (steps, "hook" in report.unseen) == (12, False)
    assert report["run"]["settings"]["gradient_accumulation"] == 2
    assert 0 < skipped < steps or stage == 0  # Only ZeRO overflows at this scale.
    assert (report["training"]["steps"], report["training"]["skipped_steps"]) == (steps - skipped, skipped)
    assert losses_of(sw) == approx([sum(losses[at : at + 2]) / 2 for at in range(0, 24, 2)], rel=1e-6)
