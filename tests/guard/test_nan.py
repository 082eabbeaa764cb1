"""The nan rule sees every kind of loss."""

import csv
import io
import math

from support import PYTHON

KINDS = """\
    import time, torch
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    class Marked(torch.Tensor):
        pass

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    weight, other = (torch.nn.Parameter(torch.ones(())) for _ in range(2))
    optimizer, scaler = torch.optim.SGD([weight], 0), ShardedGradScaler("cpu")

    def vector(value):
        (weight * torch.tensor([0, 2 * value])).backward(torch.ones(2))

    def two_outputs(value):
        torch.autograd.backward([weight * 1, weight * (value - 1)])

    def subclass(value):
        (weight * value).as_subclass(Marked).backward()

    def under_a_mode(value):
        with torch.device("cpu"), torch.overrides.BaseTorchFunctionMode():
            (weight * value).backward()

    def functional(value):
        torch.autograd.grad(weight * value, weight)

    def sharded_scaler(value):
        scaler.scale(weight * value).backward()

    def divided_after_scaling(value):
        (scaler.scale(weight * value) / 2).backward()

    def matrix(value):
        (weight * torch.full((2, 3), value)).backward(torch.ones(2, 3))

    kinds = (vector, two_outputs, subclass, under_a_mode, functional, sharded_scaler, divided_after_scaling, matrix)
    for number, kind in enumerate(kinds, 1):
        for value in (float("nan"), float(number)):
            kind(value)
            optimizer.zero_grad()
            optimizer.step()

    second = torch.optim.SGD([other], 0)
    while True:
        (weight * 9).backward()
        optimizer.step()
        (other * float("nan")).backward()
        second.step()
        time.sleep(0.02)
"""


def test_every_kind_of_loss_is_read_and_a_second_optimizers_stops_the_job(sw):
    sw.env["GLOO_SOCKET_IFNAME"] = "lo"
    result = sw("run", "--stop-if", "nan", "--", PYTHON, sw.script(KINDS))
    assert (result.returncode, "the loss is not finite" in result.stderr) == (124, True), result.stderr
    rows = list(csv.DictReader(io.StringIO(sw("export", "--to", "csv").stdout)))

    def values(name):
        return [None if math.isnan(value := float(row["value"])) else value for row in rows if row["name"] == name]

    assert values("loss")[:15] == [None, 1, None, 2, None, 3, None, 4, None, 5, None, 6, None, 7, 9]
    assert values("loss_elements") == [None, 8]
    assert values("loss_2")[:3] == [None] * 3


def test_a_job_that_leaves_out_every_step_with_a_bad_loss_is_stopped(sw):
    source = """\
        import time, torch
        weight = torch.nn.Parameter(torch.ones(()))
        optimizer = torch.optim.SGD([weight], 0.1)
        for number, _ in enumerate(torch.utils.data.DataLoader(range(4000))):
            optimizer.zero_grad()
            loss = weight * (float("nan") if number > 10 else 1)
            loss.backward()
            if loss.isfinite():
                optimizer.step()
            time.sleep(0.02)
    """
    assert sw("run", "--stop-if", "nan", "--", PYTHON, sw.script(source)).returncode == 124
