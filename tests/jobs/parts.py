"""Parts of a training job whose times are known. Sleeps stand in for work, so that busy cores do not change them."""

import atexit
import os
import time
from multiprocessing.reduction import ForkingPickler

import torch
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
torch.set_num_threads(1)
# By value. To pass shared memory takes a dozen wake-ups, which on a busy host are longer than a step.
ForkingPickler.register(torch.Tensor, lambda tensor: (torch.from_numpy, (tensor.detach().numpy(),)))
RANK = int(os.environ.get("RANK", "0"))


class _SlowBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, values, seconds):
        context.seconds = seconds
        return values.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds)
        return gradient, None


class Model(nn.Module):
    def __init__(self, forward_s=0.01, backward_s=0.01, width=8):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, 1))
        self.forward_s, self.backward_s = forward_s, backward_s

    def forward(self, values):
        time.sleep(self.forward_s)
        return _SlowBackward.apply(self.layers(values), self.backward_s)


class SlowOptimizer(torch.optim.SGD):
    seconds = 0.0

    def step(self, closure=None):
        time.sleep(self.seconds)
        return super().step(closure)


class Rows(torch.utils.data.Dataset):
    def __init__(self, count, read=None):
        self.values = torch.randn(count, 4)
        self.read = read

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        if self.read:
            self.read(index)
        return self.values[index], self.values[index].sum(0, keepdim=True)


def loader(batches, read=None, **options):
    """Of four rows each."""
    return DataLoader(Rows(4 * batches, read), batch_size=4, **options)


def sgd(model, lr=0.01):
    return torch.optim.SGD(model.parameters(), lr=lr)


def loss_of(model, batch):
    return nn.functional.mse_loss(model(batch[0]), batch[1])


def step(model, optimizer, batch):
    loss = loss_of(model, batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def a_batch():
    values = torch.randn(4, 4)
    return values, values.sum(1, keepdim=True)


def evaluate(model, batches):
    model.eval()
    with torch.no_grad():
        losses = [loss_of(model, batch).item() for batch in batches]
    model.train()
    return sum(losses) / len(losses)


def join_ranks(model):
    torch.distributed.init_process_group("gloo")
    atexit.register(time.sleep, 0.1)  # torch aborts if Python ends while gloo's thread lets go of a tensor
    return nn.parallel.DistributedDataParallel(model)


class SlowToSave:
    def __init__(self, seconds):
        self.seconds = seconds

    def __reduce__(self):
        time.sleep(self.seconds)
        return dict, ()
