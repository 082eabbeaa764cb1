"""Training under `run` computes, compiles, pickles and fails just as it does without."""

import re

import pytest
from support import PYTHON, ROOT


def test_losses_weights_pickles_and_tracebacks_are_bit_for_bit_the_same(sw):
    script = sw.script("""
        import copy, hashlib, pickle, random, tqdm
        from parts import *
        class Shuffler:
            def __len__(self):
                random.random()
                return 64
            def __iter__(self):
                return iter(random.sample(range(64), 64))
        random.seed(0)
        model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 1))
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
        scaler = torch.amp.GradScaler("cpu")
        for workers, context in ((0, None), (2, "fork")):
            batches = DataLoader(Rows(64), 4, sampler=Shuffler(), num_workers=workers, multiprocessing_context=context)
            for number, batch in enumerate(tqdm.tqdm(batches, disable=True)):
                loss = loss_of(model, batch)
                scaler.scale(loss / 2).backward()
                if number % 2:
                    scaler.unscale_(optimizer)
                    print(loss.item().hex(), nn.utils.clip_grad_norm_(model.parameters(), 1).item().hex())
                    scaler.step(optimizer), scaler.update(), optimizer.zero_grad(), schedule.step()
            print(evaluate(model, loader(3)).hex())
        everything = copy.deepcopy((model, optimizer, scaler, loader(2), torch.save, nn.utils.clip_grad_norm_))
        assert b"stallwatch" not in pickle.dumps(everything)
        print([hashlib.sha256(each.numpy().tobytes()).hexdigest() for each in model.state_dict().values()])
        print(torch.jit.script(model.eval())(batch[0]), torch.jit.trace(model, batch[0]).code)
        print(torch.fx.symbolic_trace(model).code, random.random(), torch.rand(1))
        for batch in loader(1, lambda index: model(torch.ones(1))):
            pass
    """)
    assert sw.same_as_bare(PYTHON, script).returncode == 1
    assert sw.report()["training"]["steps"] == 16


COMPILED = {
    "model and optimizer": """
        compiled = torch.compile(model, backend=count, fullgraph=True)
        update = torch.compile(lambda: optimizer.step(), backend=count)
        def one_step(batch):
            loss_of(compiled, batch).backward()
            update()
            optimizer.zero_grad()
    """,
    "the whole step": """
        scaler = torch.amp.GradScaler("cpu")
        clip = torch.compile(lambda: nn.utils.clip_grad_norm_(list(model.parameters()), 1.0), backend=count)
        model.register_forward_hook(lambda module, values, result: result * 2)
        results = queue.Queue()
        @torch.compile(backend=count)
        def one_step(batch):
            scaler.scale(loss_of(model, batch)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            clip()
            optimizer.zero_grad()
            results.put(1)
    """,
}


@pytest.mark.parametrize("part", ["model and optimizer", pytest.param("the whole step", marks=pytest.mark.soak)])
def test_graph_breaks_and_recompiles_equal_those_of_an_unwatched_run(sw, part):
    script = sw.script(f"""
        import queue, warnings
        from parts import *
        from torch._dynamo.utils import counters
        graphs = []
        def count(graph, inputs):
            graphs.append(len(graph.graph.nodes))
            return graph.forward
        model = Model().layers
        optimizer = torch.optim.Adam(model.parameters())
        {COMPILED[part]}
        for batch in loader(12):
            one_step(batch)
        print(graphs, sum(counters["graph_break"].values()), next(model.parameters()))
    """)
    bare = sw.bare(PYTHON, script)
    watched = sw("run", "--quiet", "--", PYTHON, script)
    assert (watched.returncode, watched.stdout, watched.stderr.count("\n")) == (0, bare.stdout, bare.stderr.count("\n"))
    report = sw.report()
    assert (report["training"]["steps"], report.unseen) == (12, "")
    assert report["training"]["by_rank"][0]["step_ms"]["optimizer"] > 0


def test_every_hooked_function_compiles_as_it_does_unwatched(sw):
    outcomes = sw.same_as_bare(PYTHON, ROOT / "tests" / "jobs" / "compile_each_hook.py").stdout
    assert "clip [" in outcomes


def test_a_torch_that_the_hooks_do_not_fit_costs_only_those_hooks(sw):
    (sw.folder / "torch.py").write_text("__version__ = '99.0'\nanswer = 42")
    assert sw.same_as_bare(PYTHON, sw.script("import torch; print(torch.answer)")).stdout == "42\n"
    assert "the torch hook does not fit" in sw.report().unseen


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_a_thousand_forks_of_workers_draw_no_new_warning(sw):
    script = sw.script("""
        from parts import *
        model = Model(0, 0)
        optimizer = sgd(model)
        for epoch in range(500):
            for batch in loader(2, num_workers=2):
                step(model, optimizer, batch)
    """)
    command = (PYTHON, "-W", "always", script)
    bare, watched = sw.bare(*command, timeout=280), sw("run", "--quiet", "--", *command, timeout=280)
    # A library's thread may draw Python's warning about forking either way; its pid differs.
    kinds = [{re.sub(r"\d+", "", line) for line in done.stderr.splitlines()} for done in (bare, watched)]
    assert (watched.returncode, kinds[1] - kinds[0]) == (0, set())
    report = sw.report()
    assert (report["training"]["steps"], report.stages["loader"]["items"], report.unseen) == (1000, 1000, "")


def test_new_workers_leave_no_channel_behind(sw):
    sw.record("""
        from parts import *
        model = Model(0, 0)
        optimizer = sgd(model)
        for epoch in range(3):
            for batch in loader(8, num_workers=2):
                step(model, optimizer, batch)
    """)
    assert sw("export", "--to", "perfetto", "-o", "trace").returncode == 0
    assert set(re.findall(rb"mean depth: (\w+)", (sw.folder / "trace").read_bytes())) == {b"loader"}


def test_a_gpu_tensor_is_read_only_once_its_copy_has_arrived(sw):
    # A stand-in with the calls of torch.cuda that we make. It fails on any that would wait for the device.
    (sw.folder / "torch.py").write_text("""
import contextlib, types
arrived = False
class Tensor:
    is_cpu, is_cuda, device = False, True, "cuda:0"
    def numel(self): return 1
    def detach(self): return self
    def to(self, device, non_blocking=False):
        assert (device, non_blocking) == ("cpu", True)
        return types.SimpleNamespace(item=lambda: 0.25 if arrived else 1 / 0)
_C = types.SimpleNamespace(_len_torch_dispatch_stack=int, _are_functorch_transforms_active=bool)
_C.DisableTorchFunction = contextlib.nullcontext
_C._dispatch_tls_is_dispatch_key_included = lambda key: False
nn = types.SimpleNamespace(Parameter=Tensor)
stream = types.SimpleNamespace(record_event=lambda: types.SimpleNamespace(query=lambda: arrived))
cuda = types.SimpleNamespace(is_current_stream_capturing=lambda: False, current_stream=lambda device: stream)
""")
    script = sw.script("""
        import torch
        from stallwatch import _native
        from stallwatch.hooks.training import loggers
        loggers.publish_all({"early": torch.Tensor()}, 7)
        torch.arrived = True
        _native.finish_training()
        torch.arrived = False
        loggers.publish_all({"late": torch.Tensor()}, 8)
    """)
    assert sw("run", "--", PYTHON, script).returncode == 0
    assert {name: (each["last"], each["last_step"]) for name, each in sw.report()["metrics"].items()} == {
        "early": (0.25, 7)
    }
