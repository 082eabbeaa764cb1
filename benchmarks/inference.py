"""Model.run beside the runtime's own, bench beside a full grid, and Pipeline beside oneTBB."""

from __future__ import annotations

import json
import operator
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import mean, median, stdev
from typing import Any

from .measure import BUILT, RUN, Figure, last_report, output


def _minilm() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def _write_model(path: str, text: str, **weights: Any) -> str:
    import onnx

    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path)
    return path


def _beside_the_runtime(name: str, path: str, feed: dict[str, Any], calls: int, at_most: float) -> Figure:
    import onnxruntime

    from stallwatch import Model

    # Each side gets one thread, since an idle pool would spin through the other's turn.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    slower_pct, their_times = [], []
    # Where a session's weights land in memory moves its speed by a percent or two, so each pair is one sample.
    for pair in range(60):
        session = onnxruntime.InferenceSession(path, options) if pair % 2 else None
        with Model(path, "cpu", threads=1) as model:
            session = session or onnxruntime.InferenceSession(path, options)
            runs: dict[bool, tuple[Callable[..., Any], tuple[Any, ...]]] = {
                True: (model.run, (feed,)),
                False: (session.run, (None, feed)),
            }
            times: dict[bool, list[float]] = {True: [], False: []}
            for _ in range(20):
                for is_ours in random.sample([True, False], 2):
                    run, arguments = runs[is_ours]
                    began = time.perf_counter()
                    for _ in range(calls):
                        run(*arguments)
                    times[is_ours].append((time.perf_counter() - began) / calls)
        slower_pct.append(100 * (median(map(operator.truediv, times[True], times[False])) - 1))
        their_times += times[False]
    slower, margin, theirs = mean(slower_pct), 2 * stdev(slower_pct) / len(slower_pct) ** 0.5, median(their_times)
    return Figure(
        f"model: run on {name}, slower by",
        slower,
        "%",
        f"± {margin:.2f}; InferenceSession.run {theirs * 1e6:.1f} µs",
        at_most,
    )


def model_run() -> Iterator[Figure]:
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        tiny = _write_model(f"{folder}/tiny.onnx", "(float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")
        yield _beside_the_runtime("one node", tiny, {"x": np.ones((1, 4), np.float32)}, 500, 0)
    ones = np.ones((1, 32), np.int64)
    yield _beside_the_runtime(
        "MiniLM", _minilm(), {"input_ids": 2000 * ones, "attention_mask": ones, "token_type_ids": 0 * ones}, 2, 1
    )


def _bench(path: str, *words: str) -> tuple[Any, float]:
    began = time.perf_counter()
    return json.loads(output("stallwatch", "bench", "--json", path, *words))["best"], time.perf_counter() - began


def _beside_the_grid(name: str, path: str) -> Iterator[Figure]:
    (chosen, search_s), (best, grid_s) = _bench(path), _bench(path, "--grid")
    settings = [
        (f"--threads={each['threads']}", f"--batch={each['batch_size']}", f"--sessions={each['sessions']}")
        for each in (chosen, best)
    ]
    rounds = [[_bench(path, *setting)[0]["per_s"] for setting in settings] for _ in range(9)]
    beside = " against ".join(" ".join(setting).replace("--", "") for setting in settings)
    yield Figure(
        f"search: {name}, share of the best", median(ours / grid for ours, grid in rounds), "", beside, at_least=0.95
    )
    yield Figure(
        f"search: {name}, share of the time", search_s / grid_s, "", f"{search_s:.1f} s against {grid_s:.1f} s", 0.2
    )


def search() -> Iterator[Figure]:
    import numpy as np

    yield from _beside_the_grid("MiniLM", _minilm())
    numbers = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        text = "(float[n, 1024] x) => (float[n, 1024] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, v) }"
        weights = {name: numbers.random((1024, 1024), np.float32) for name in "wv"}
        yield from _beside_the_grid("dense", _write_model(f"{folder}/dense.onnx", text, **weights))
        text = "(float[n, 32, 56, 56] x) => (float[n, 32, h, w] y) { a = Conv(x, k) b = Relu(a) y = Conv(b, k) }"
        kernel = numbers.random((32, 32, 3, 3), np.float32)
        yield from _beside_the_grid("convolutions", _write_model(f"{folder}/convolutions.onnx", text, k=kernel))


def pipeline() -> Iterator[Figure]:
    *rounds, idle = map(json.loads, output(*RUN, BUILT / "pipeline_rate").splitlines())
    last_report()
    for microseconds, is_parallel in dict.fromkeys((each["us"], each["parallel"]) for each in rounds):
        rates: dict[bool, dict[int, list[float]]] = {True: {}, False: {}}
        for each in rounds:
            if (each["us"], each["parallel"]) == (microseconds, is_parallel):
                rates[each["ours"]].setdefault(each["room"], []).append(each["per_s"])
        theirs = max(rates[False].values(), key=median)
        ratios = {room: median(map(operator.truediv, ours, theirs)) for room, ours in rates[True].items()}
        by_capacity = ", ".join(f"{ratio:.2f} at {room}" for room, ratio in ratios.items())
        yield Figure(
            f"pipeline: {microseconds} µs, {'replicas' if is_parallel else 'three serial stages'}",
            max(ratios.values()),
            "times",
            f"oneTBB, {median(theirs):,.0f} items a second; by capacity {by_capacity}",
        )
    yield Figure(
        "pipeline: CPU while idle",
        100 * idle["ours"] / idle["idle_s"],
        "%",
        f"oneTBB {100 * idle['tbb'] / idle['idle_s']:.2f}",
    )
