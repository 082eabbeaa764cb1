"""Real ranks over gloo."""

import socket
import subprocess
import textwrap

import pytest
from pytest import approx  # noqa: PT013
from support import BUILT, PYTHON, recorded

TORCHRUN = (PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2")

SLOW_LOADER = """
    def fetch(index):
        if RANK == 1:
            time.sleep(0.01)
    model = join_ranks(Model())
    optimizer = sgd(model)
    for batch in loader(30, fetch):
        step(model, optimizer, batch)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def check_slow_loader(sw):
    report = sw.report()
    training = report["training"]
    assert (training["ranks"], training["steps"], report["metrics"]["loss"]["count"]) == (2, 30, 30)
    assert report.stages["trainer"]["replicas"] == 2
    assert training["by_rank"][0]["exchange_ms"] > 0
    if sw.is_recorded:
        assert (report.verdict, report.causes) == (("slow_rank", "rank 1"), ["slow_rank"])
        assert "input" in report["verdict"]["summary"]
        assert (report["verdict"]["line"]["function"], training["phases_of_rank"]) == ("fetch", 1)
        assert training["by_rank"][0]["exchange_ms"] == approx(48, abs=10)  # with the exchange itself
        assert report["throughput"]["samples_per_s"] == approx(8 * report["throughput"]["per_s"], rel=0.05)


@recorded(live=True)
def test_the_rank_with_the_slow_loader_is_named_and_not_the_one_that_waits(sw, train):
    train(SLOW_LOADER, launcher=TORCHRUN)
    check_slow_loader(sw)


@recorded
@pytest.mark.parametrize("joining", [[], ["--join", "both"]], ids=["found", "given"])
def test_two_nodes_whose_clocks_differ_join_one_run(sw, joining):
    script = sw.script("from parts import *" + textwrap.dedent(SLOW_LOADER))
    port = free_port()

    def start(node, **variables):
        torchrun = [
            *TORCHRUN[:3],
            "--nnodes=2",
            f"--node_rank={node}",
            "--master-addr",
            "127.0.0.1",
            "--master-port",
            port,
        ]
        # Only the recorder's clock is wrong: gloo's time-outs need the job's.
        job = ["env", "-u", "LD_PRELOAD", *torchrun, script]
        command = [sw.command, "run", "--quiet", "--price", "1", *joining, "--", *job]
        return subprocess.Popen(command, env=sw.env | variables, cwd=sw.folder, stderr=subprocess.DEVNULL)

    def run_both():
        nodes = [start(1, LD_PRELOAD=str(BUILT / "libclock_behind.so")), start(0)]
        return [node.wait(90) for node in nodes]

    assert sw.capture(run_both, *joining) == [0, 0]
    assert len(sw("ls").stdout.splitlines()) == 2
    report = sw.report()
    check_slow_loader(sw)
    assert (len(report["run"]["hosts"]), report["cost"]["usd_per_hour"], report.unseen) == (2, 2, "")
    starts = {sw.report(str(summary))["run"]["started_at"][:13] for summary in sw.home.glob("[!.]*/*.summary")}
    assert len(starts) == 2
    first, second = (rank["phases"] for rank in report["training"]["by_rank"])
    assert first["startup"] == approx(second["startup"], abs=0.05)
    assert sw("rm", report["run"]["name"]).returncode == 0
    assert list(sw.home.iterdir()) == []


def started_by_subprocess(source):
    """Ranks that learn their rank from their arguments, as without torchrun."""
    return f"""
        import subprocess, sys
        if len(sys.argv) == 1:
            other = subprocess.Popen([sys.executable, __file__, "1"])
        RANK = len(sys.argv) - 1
        store = os.path.abspath("store-%d" % (os.getppid() if RANK else os.getpid()))
        torch.distributed.init_process_group("gloo", "file://" + store, rank=RANK, world_size=2)
        wrap = torch.nn.parallel.DistributedDataParallel
{textwrap.indent(textwrap.dedent(source), " " * 8)}
        torch.distributed.destroy_process_group()
        if RANK == 0:
            other.wait()
    """


@recorded
def test_when_rank_0_alone_evaluates_and_saves_no_rank_is_slow(train):
    report = train(
        started_by_subprocess("""
        model = wrap(Model())
        optimizer = sgd(model)
        for number in range(1, 42):
            step(model, optimizer, a_batch())
            if RANK == 0 and number % 10 == 0:
                evaluate(model.module, [a_batch()] * 20)
                torch.save(SlowToSave(0.1), "saved.pt")
    """)
    )
    assert (report.causes, report["training"]["ranks"]) == (["evaluation", "checkpoint"], 2)
    assert "Only rank 0" in report["verdict"]["evidence"]


@recorded
@pytest.mark.parametrize("faulty", [True, False], ids=["faulty", "healthy"])
def test_ranks_that_collect_garbage_at_different_steps_are_not_slow(train, faulty):
    report = train(
        started_by_subprocess(f"""
        model = wrap(Model())
        optimizer = sgd(model)
        index = [[each] for each in range(1_000_000)]
        if not {faulty}:
            gc.freeze()
        for number in range(60):
            step(model, optimizer, a_batch())
            if number % 10 == 5 * RANK:
                gc.collect()
        """)
    )
    # Making the index takes about as long as counts for a slow start.
    assert [cause for cause in report.causes if cause != "startup"] == (["gc"] if faulty else [])
    assert not faulty or "same step" in report["verdict"]["remedy"]


@recorded
@pytest.mark.parametrize("faulty", [True, False], ids=["faulty", "healthy"])
def test_an_exchange_that_computing_does_not_hide_is_communication(train, faulty):
    report = train(
        started_by_subprocess(f"""
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
        def over_a_slow_link(state, bucket):
            return allreduce_hook(None, bucket).then(lambda done: time.sleep({0.04 * faulty}) or done.value())
        model = wrap(Model())
        model.register_comm_hook(None, over_a_slow_link)
        optimizer = sgd(model)
        for batch in loader(40):
            step(model, optimizer, batch)
    """)
    )
    assert report.causes == (["communication"] if faulty else [])


@recorded
def test_ranks_that_hold_different_layers_are_neither_averaged_nor_slow(train):
    report = train(
        started_by_subprocess("""
        model = Model(0.03, 0.03, width=64) if RANK == 0 else torch.nn.Linear(1, 1)
        optimizer = sgd(model)
        for batch in loader(25):
            passed = torch.empty(4, 1)
            if RANK == 0:
                hidden = model(batch[0])
                torch.distributed.send(hidden.detach(), 1)
                torch.distributed.recv(passed, 1)
                hidden.backward(passed)
            else:
                torch.distributed.recv(passed, 0)
                loss = loss_of(model, (passed.requires_grad_(), batch[1]))
                loss.backward()
                torch.distributed.send(passed.grad, 0)
            optimizer.step()
            optimizer.zero_grad()
        if RANK == 1:
            print(json.dumps({"loss": loss.item()}))
    """)
    )
    assert report["findings"] == []
    assert (report["metrics"]["loss"]["count"], report["metrics"]["loss"]["last"]) == (25, report.truth["loss"])
    assert report["throughput"]["samples_per_s"] == approx(4 * report["throughput"]["per_s"], rel=0.05)


@recorded
def test_fsdp_has_its_steps_phases_and_exchanges(train):
    report = train(
        started_by_subprocess("""
        from torch.distributed.fsdp import fully_shard
        model = Model(0.02, 0.02, width=64)
        mesh = torch.distributed.init_device_mesh("cpu", (2,))
        fully_shard(model.layers[0], mesh=mesh)
        fully_shard(model, mesh=mesh)
        optimizer = torch.optim.AdamW(model.parameters())
        for batch in loader(25):
            loss_of(model, batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    """)
    )
    first = report["training"]["by_rank"][0]
    assert (report["training"]["steps"], report["training"]["ranks"], report["findings"]) == (25, 2, [])
    assert min(first["step_ms"]["forward"], first["step_ms"]["backward"]) > 20 > first["exchange_ms"] > 0


@recorded
def test_a_rank_that_never_reaches_the_collective_is_the_one_that_hangs(sw):
    source = started_by_subprocess("""
        def wait_for_a_file():
            print(os.getpid(), flush=True)
            time.sleep(100)
        model = wrap(Model())
        optimizer = sgd(model)
        for number in range(20):
            if RANK == 1 and number == 10:
                wait_for_a_file()
            step(model, optimizer, a_batch())
    """)
    report = sw.record_until("        from parts import *" + source, lambda live: live["verdict"]["cause"] == "hang")
    assert (report.verdict, report["verdict"]["line"]["function"]) == (("hang", "rank 1"), "wait_for_a_file")
    for view in ("report", "stacks"):
        assert "trainer of rank 0" in sw(view).stdout
        assert "trainer of rank 1" in sw(view).stdout
