"""Profiles of live jobs on the CPU: what they hold, and that the job does not notice them."""

import json

import pytest
from support import PYTHON, eventually, recorded

MODEL = """
import os, sys, time, torch
from torch import nn
torch.manual_seed(0)

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x):
        return x + self.down(self.up(x).relu())

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.Sequential(Block(), Block(), Block()), nn.Linear(16, 4)

    def forward(self, x):
        return self.head(self.blocks(x))

model = Net()
optimizer = torch.optim.AdamW(model.parameters())

def step(call=model):
    optimizer.zero_grad()
    loss = call(torch.randn(8, 16)).square().mean()
    loss.backward()
    optimizer.step()
    return loss.item()
"""
FORWARD_FLOPS = 2 * 8 * (3 * 2 * 16 * 32 + 16 * 4)
# The first layer's input needs no gradient.
STEP_FLOPS = 3 * FORWARD_FLOPS - 2 * 8 * 16 * 32


def profile_of(sw, source, *options):
    report = sw.record(source, options=["--profile", *options])
    assert "profile" not in report.unseen
    return report, report["profile"], {each["name"]: each for each in report["profile"]["modules"]}


def test_a_profile_has_folded_modules_both_passes_and_exact_flops(sw):
    report, profile, modules = profile_of(sw, MODEL + "for _ in range(60): step()")
    assert set(modules) == {"Net", "blocks", "blocks.*", "blocks.*.up", "blocks.*.down", "head"}
    up = modules["blocks.*.up"]
    assert (up["type"], up["parent"], up["calls"]) == ("Linear", "blocks.*", 3)
    assert min(up["forward_ms"], up["backward_ms"]) > 0
    assert (profile["flops_per_step"], modules["head"]["flops"]) == (STEP_FLOPS, 3 * 2 * 8 * 16 * 4)
    assert (profile["mfu"], profile["peak_flops_per_s"], profile["timed_on"]) == (None, None, "cpu")
    assert sum(each["share"] for each in [*profile["modules"], *profile["outside"]]) == pytest.approx(1)
    assert {each["name"]: each["count"] for each in profile["operators"]}["aten::addmm"] == 7
    assert (report["training"]["steps"], report["training"]["cold_steps"]) == (60, 2)
    assert "debug_mode" not in report.causes
    assert sum(part["share"] for part in report["breakdown"] or [{"share": 1}]) == pytest.approx(1)
    (folder,) = sw.home.iterdir()
    assert sorted(path.suffix for path in folder.iterdir() if path.suffix != ".detail") == [".summary", ".trace"]
    assert sw("rm", folder.name).returncode == 0
    assert not folder.exists()


def test_the_job_has_the_same_output_results_and_modules(sw):
    script = sw.script(
        MODEL
        + """
print([step() for _ in range(60)], torch.rand(1), "KINETO_LOG_LEVEL" in os.environ, flush=True)
os.system("echo $KINETO_LOG_LEVEL")
print(torch.autograd._profiler_enabled(), [vars(each).keys() for each in model.modules()])
sys.exit(3)
"""
    )
    bare, watched = sw.bare(PYTHON, script), sw("run", "--quiet", "--profile", "--", PYTHON, script)
    assert (watched.returncode, watched.stdout, watched.stderr) == (bare.returncode, bare.stdout, bare.stderr)
    assert sw.report()["profile"]["steps"] >= 1


@pytest.mark.parametrize("is_reentrant", [True, False])
def test_recomputation_is_counted_apart_and_as_backward_time(sw, is_reentrant):
    source = f"""
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
with set_checkpoint_early_stop(False):
    for _ in range(60): step(lambda x: checkpoint(model, x.requires_grad_(), use_reentrant={is_reentrant}))
"""
    _, profile, modules = profile_of(sw, MODEL + source)
    assert (profile["flops_per_step"], profile["recomputed_flops_per_step"]) == (3 * FORWARD_FLOPS, FORWARD_FLOPS)
    assert (modules["head"]["calls"], modules["head"]["flops"]) == (1, 4 * 2 * 8 * 16 * 4)


def test_a_compiled_model_is_profiled_and_not_compiled_again(sw):
    source = """
compiled = torch.compile(model, backend="aot_eager")
for _ in range(60): step(compiled)
assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
"""
    _, profile, _ = profile_of(sw, MODEL + source)
    assert profile["flops_per_step"] == STEP_FLOPS


def test_model_calls_with_no_training_are_profiled(sw):
    source = (
        MODEL.replace("optimizer = torch", "# ") + "for _ in range(300): model(torch.randn(8, 16)); time.sleep(0.002)"
    )
    _, profile, modules = profile_of(sw, source)
    assert (profile["flops_per_step"], modules["head"]["backward_ms"]) == (FORWARD_FLOPS, 0)


def test_an_evaluation_ends_the_profile_and_is_not_in_it(sw):
    source = """
for count in range(60):
    step()
    if count % 3 == 0:
        model.eval()
        with torch.no_grad():
            for _ in range(5): model(torch.randn(64, 16))
        model.train()
"""
    assert profile_of(sw, MODEL + source)[1]["flops_per_step"] == STEP_FLOPS


@pytest.mark.parametrize("starts_at", [4, 8], ids=["before", "meanwhile"])
def test_the_jobs_own_profiler_has_priority(sw, starts_at):
    source = f"""
for _ in range({starts_at}): step()
with torch.profiler.profile() as own:
    for _ in range(10): step()
assert [each.count for each in own.key_averages() if each.key == "aten::addmm"] == [70]
assert not any("nn.Module" in each.key or "stallwatch" in each.key for each in own.key_averages())
"""
    assert sw("run", "--quiet", "--profile", "--", PYTHON, sw.script(MODEL + source)).returncode == 0
    report = sw.report()
    assert (report["profile"], "own profiler has priority" in report.unseen) == (None, True)


def test_the_jobs_own_profiler_on_another_thread_has_priority_too(sw):
    source = """
import threading
def profile():
    with torch.profiler.profile() as own:
        for _ in range(10): torch.ones(3).neg()
    print([each.count for each in own.key_averages() if each.key == "aten::neg"])
for _ in range(9): step()
thread = threading.Thread(target=profile); thread.start(); thread.join()
for _ in range(9): step()
"""
    done = sw("run", "--quiet", "--profile", "--", PYTHON, sw.script(MODEL + source))
    assert (done.returncode, done.stdout, sw.report()["profile"]) == (0, "[10]\n", None)


def test_a_profile_stops_growing_when_its_loop_stops_and_keeps_its_whole_steps(sw):
    source = """
for _ in range(9): step()
while sys.modules["_stallwatch.hooks.profiling.schedule"]._native.is_profiling(): time.sleep(0.05)
with torch.profiler.profile() as own:
    torch.ones(3).neg()
assert "aten::neg" in [each.key for each in own.key_averages()]
"""
    assert sw.record(MODEL + source, options=["--profile"])["profile"]["steps"] == 1


def test_a_job_that_ends_during_the_profile_keeps_its_whole_steps(sw):
    assert profile_of(sw, MODEL + "for _ in range(9): step()")[1]["steps"] == 1


def test_a_job_with_no_steps_is_told_why_it_has_no_profile(sw):
    assert "no PyTorch step" in sw.record("print()", options=["--profile"]).unseen
    assert "profile" not in sw.record("import time; time.sleep(30)", options=["--for", "0.5s"]).unseen


def test_a_running_job_is_profiled_on_request_and_again(sw):
    sw.start(MODEL + "step(); print(os.getpid())\nwhile True: step(); time.sleep(0.01)")
    eventually(lambda: (sw.report()["training"] or {"steps": 0})["steps"] > 5)
    first = sw("profile")
    assert (first.returncode, "blocks.*.up (Linear)" in first.stdout) == (0, True), first.stderr
    assert json.loads(sw("profile", "--json").stdout)["profile"]["flops_per_step"] == STEP_FLOPS
    assert sw("stop", sw.report()["run"]["name"]).returncode == 0
    late = sw("profile")
    assert (late.returncode, "is not running" in late.stderr) == (2, True)


def test_a_job_that_cannot_be_profiled_answers_with_the_reason(sw):
    sw.start("import os, time; print(os.getpid()); time.sleep(300)")
    answer = sw("profile")
    assert (answer.returncode, "no PyTorch step" in answer.stderr) == (1, True)


def test_workers_that_start_during_a_profile_and_two_ranks_are_unharmed(sw):
    source = """
torch.distributed.init_process_group("gloo")
parallel = nn.parallel.DistributedDataParallel(model)
loader = torch.utils.data.DataLoader(range(9), num_workers=1)
for _ in range(5):
    for _ in loader: step(parallel)
torch.distributed.destroy_process_group()
"""
    launcher = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", sw.script(MODEL + source)]
    assert sw("run", "--quiet", "--profile", "--", *launcher).returncode == 0
    profile = sw.report()["profile"]
    assert (profile["rank"], profile["flops_per_step"]) == (0, STEP_FLOPS)
    assert "blocks.*.up" in [each["name"] for each in profile["modules"]]


PLANTED = """
class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x, forward_s, backward_s):
        context.delay = backward_s
        time.sleep(forward_s)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.delay)
        return gradient, None, None

class Delay(nn.Module):
    def __init__(self, *delays):
        super().__init__()
        self.delays = delays

    def forward(self, x):
        return Slow.apply(x, *self.delays)

model.head = nn.Sequential(model.head, Delay(0.05, 0), Delay(0, float(sys.argv[1])))
for _ in range(1000): step()
"""


@recorded
def test_a_trial_ends_with_a_profile_whose_shares_are_the_planted_ones(sw):
    for name, delay in (("before", "0.025"), ("after", "0.1")):
        sw.record(MODEL + PLANTED, delay, options=["--for", "6s", "--name", name, "--price", "2"])
    report = sw.report("before")
    first, second = report["profile"]["modules"][:2]
    step_ms = 1000 / report["throughput"]["per_s"]
    assert (first["name"], second["name"]) == ("head.1", "head.2")
    assert (first["share"], second["share"]) == pytest.approx((50 / step_ms, 25 / step_ms), abs=0.03)
    assert second["backward_ms"] > 20 * second["forward_ms"]
    assert sum(part["usd"] for part in report["breakdown"]) == pytest.approx(report["cost"]["spent_usd"])
    assert "Modules   head.1" in sw("report", "before").stdout
    assert "head.2 (Delay)" in sw("report", "before", "--full").stdout
    compared = json.loads(sw("compare", "before", "after", "--json").stdout)
    assert (compared["modules"][0]["name"], compared["operators"][0]["name"]) == ("head.2", "SlowBackward")
    assert "Modules that changed most" in sw("compare", "before", "after").stdout
