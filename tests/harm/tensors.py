"""torch's tracers, compilers and modes see the same as they do unwatched, in a process that has trained."""

import io
import pickle
import tempfile
import warnings

import onnx
import torch
from cases import digest, outcome, run_all
from safetensors.torch import save_file
from torch import nn, save
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader

torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
values, labels = torch.ones(3, 4), torch.zeros(3, dtype=torch.long)


def train():
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(values), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    with torch.no_grad():
        nn.functional.cross_entropy(model(values), labels)


class Scorer(nn.Module):
    def forward(self, values, labels):
        return nn.functional.cross_entropy(values, labels)


def dump(values: torch.Tensor):
    torch.save(values, "never.pt")
    return values


def case_script():
    train()
    return digest(torch.jit.script(dump).code.encode()), digest(torch.jit.script(Scorer()).code.encode())


def case_trace_and_export():
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        traced = torch.jit.trace(Scorer(), (values, labels))
        torch.onnx.export(Scorer(), (values, labels), file, dynamo=False)
    outputs = [each.name for each in onnx.load_from_string(file.getvalue()).graph.output]
    return traced.code, outputs, [each.category.__name__ for each in seen]


def case_modes():
    seen = []

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), keywords=None):
            seen.append(function.__name__)
            return function(*args, **keywords or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, args=(), keywords=None):
            seen.append(function.__name__)
            return function(*args, **keywords or {})

    for mode in (Functions, Operators):
        with mode():
            train()
    return " ".join(seen)


def case_calls_of_a_dataset():
    calls = []

    class Rows:
        def __len__(self):
            calls.append("len")
            return 4

        def __getitem__(self, index):
            calls.append(index)
            return values[0]

    for batch in DataLoader(Rows(), 2):
        model(batch).sum().backward()
        optimizer.step()
    return calls


def case_names_from_before_a_compile():
    step = torch.amp.GradScaler.step
    torch.compile(lambda each: each + 1, backend="eager")(values)
    with tempfile.TemporaryDirectory() as folder:
        pickle.loads(pickle.dumps(save_file))({"w": values}, f"{folder}/model.safetensors")
    same = (save is torch.save, step is torch.amp.GradScaler.step)
    return same, [outcome(pickle.dumps, each) for each in (save, save_file, step)], case_script()


def case_a_traceback_after_a_compile():
    try:
        save(values, 5)
    except Exception as error:
        entry, names = error.__traceback__, []
        while entry:
            names.append(entry.tb_frame.f_code.co_name)
            entry = entry.tb_next
        return names


warnings.simplefilter("ignore")
run_all()
