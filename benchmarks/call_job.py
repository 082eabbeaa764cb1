"""Prints the microseconds that recording adds to a generated token or a jitted step: python call_job.py token|jit"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

PAIRS = 300


def make_generation() -> tuple[Callable[[], object], int]:
    torch: Any = importlib.import_module("torch")
    transformers: Any = importlib.import_module("transformers")
    torch.set_num_threads(1)
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=1, vocab_size=50, bos_token_id=1, eos_token_id=2)
    model, prompt, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.ones(1, 4, dtype=torch.long), 64
    return lambda: model.generate(prompt, min_new_tokens=tokens, max_new_tokens=tokens, pad_token_id=0), tokens


def make_jitted_steps() -> tuple[Callable[[], object], int]:
    jax: Any = importlib.import_module("jax")

    @jax.jit  # type: ignore[untyped-decorator]
    def step(weights: Any, batch: Any) -> Any:
        loss, gradients = jax.value_and_grad(lambda own: ((batch @ own["w"]) ** 2).mean())(weights)
        return {"w": weights["w"] - gradients["w"] / 100}, loss

    batch, steps = jax.numpy.ones((3, 4)), 500

    def train() -> None:
        weights = {"w": jax.numpy.ones((4, 2))}
        for _ in range(steps):
            weights, _loss = step(weights, batch)
        jax.block_until_ready(weights)

    return train, steps


def main() -> None:
    run, count = {"token": make_generation, "jit": make_jitted_steps}[sys.argv[1]]()
    pause = sys.modules["_stallwatch._native"].pause
    run()
    pairs = []
    for pair in range(PAIRS):
        times = {}
        for is_on in (pair % 2 == 0, pair % 2 != 0):
            pause(not is_on)
            began = time.perf_counter()
            run()
            times[is_on] = 1e6 * (time.perf_counter() - began) / count
        pairs.append(times)
    print(
        statistics.median(each[True] - each[False] for each in pairs), statistics.median(each[False] for each in pairs)
    )


if __name__ == "__main__":
    main()
