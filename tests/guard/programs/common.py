"""Shared code for the guard's test programs. Each program is a function, run as `python healthy.py NAME`."""

import sys
import time

TIMEOUT_S = 2
LONG_S = 2.6 * TIMEOUT_S
FOREVER_S = 1e5


def table():
    """Returns the programs by name, and their decorator. A heavy one imports a large library or keeps a core busy."""
    programs = {}

    def add(function=None, *, heavy=False):
        if function is None:
            return lambda function: add(function, heavy=heavy)
        function.heavy = heavy
        programs[function.__name__] = function
        return function

    return programs, add


def main(programs):
    programs[sys.argv[1]]()


def work(seconds=0.02):
    """Mostly sleeps, so that many programs can run at once."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(2000))
        time.sleep(0.01)
    return seconds


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def bar(*args, **options):
    from tqdm import tqdm

    return tqdm(*args, **options)


def in_thread(function, *args, daemon=False):
    import threading

    thread = threading.Thread(target=function, args=args, daemon=daemon)
    thread.start()
    return thread


def drain(items, handle=work):
    for item in iter(items.get, None):
        handle(item)


def http_server(handle=lambda: None):
    import http.server

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            handle()
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    return http.server.HTTPServer(("127.0.0.1", 0), Handler)


def generate(visit):
    """These three call `visit` with the number of each of 20 tokens, steps or rows."""
    import torch
    import transformers

    numbers = iter(range(100))
    streamer = type("Streamer", (), {"put": lambda *_: visit(next(numbers)), "end": lambda _: None})()
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=9))
    model.generate(torch.ones(1, 2, dtype=torch.long), min_new_tokens=20, max_new_tokens=20, streamer=streamer)


def jax_loop(visit):
    import jax

    step, weight = jax.jit(lambda own: own - jax.grad(lambda each: each * each)(own) / 9), 1.0
    for number in range(20):
        visit(number)
        weight = step(weight)


def map_rows(visit, workers=2):
    import datasets

    datasets.Dataset.from_dict({"i": range(20)}).map(lambda row: visit(row["i"]), num_proc=workers)


def request(port):
    import urllib3

    urllib3.PoolManager().request("GET", f"http://127.0.0.1:{port}/")


def outside_port():
    """Returns the port of a test server outside the job. Sent a number, it replies after that many seconds."""
    import os

    return int(os.environ["SLOW_SERVER_PORT"])


class Training:
    def __init__(self):
        import torch

        torch.set_num_threads(1)
        self.model = torch.nn.Linear(4, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.01)
        self.x = torch.ones(2, 4)

    def step(self, batch=None):
        self.optimizer.zero_grad()
        self.model(self.x if batch is None else batch).square().mean().backward()
        self.optimizer.step()
        time.sleep(0.01)

    def run(self, steps=20):
        for _ in range(steps):
            self.step()
        return self


class Rows:
    """A data set that calls `visit` with each index."""

    def __init__(self, length, visit=lambda _: None):
        self.length, self.visit = length, visit

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        import torch

        self.visit(index)
        return torch.ones(4)


def loader(length, visit=lambda _: None, **options):
    import torch

    return torch.utils.data.DataLoader(Rows(length, visit), batch_size=2, **options)


def on_two_ranks(function):
    import os
    import tempfile

    import torch

    def rank(number, store):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", init_method=f"file://{store}", rank=number, world_size=2)
        training = Training()
        training.model = torch.nn.parallel.DistributedDataParallel(training.model)
        function(number, training)
        torch.distributed.barrier()

    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(rank, (folder + "/store",), 2, start_method="fork")


def trainer(rows, callbacks=(), **settings):
    import torch
    import transformers

    class Net(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).square().mean()}

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"x": torch.ones(4)} for _ in rows())

    options = {"save_strategy": "no", "report_to": [], "use_cpu": True, "disable_tqdm": True, **settings}
    arguments = transformers.TrainingArguments("out", per_device_train_batch_size=1, **options)
    return transformers.Trainer(Net(4, 1), arguments, train_dataset=Stream(), callbacks=list(callbacks))


def lightning_fit(on_step=lambda _: None):
    import lightning
    import torch

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch, index):
            on_step(index)
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=1, accelerator="cpu", **options).fit(Net(), loader(60))
