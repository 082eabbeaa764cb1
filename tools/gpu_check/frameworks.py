"""Trains through a framework, on its GPU if it has one: frameworks.py FRAMEWORK STEPS [SECONDS_TO_LOAD_A_SAMPLE]

It prints its own count of steps, its losses and its time for a step as JSON. It knows nothing of stallwatch.
"""

from __future__ import annotations

import contextlib
import json
import sys
import tempfile
import time
from typing import Any

BATCH_SIZE, LENGTH, WORDS, WARM_UP_STEPS = 8, 512, 30000, 10
STEPS, LOAD_S = int(sys.argv[2]), float(sys.argv[3]) if len(sys.argv) > 3 else 0.0
losses: list[Any] = []
times: list[float] = []


def count_step(loss: Any) -> None:
    """Reads the loss only at both ends of the timed steps, so that the loop does not wait for the GPU in between."""
    losses.append(loss)
    if len(losses) in (WARM_UP_STEPS, STEPS):
        float(loss)
        times.append(time.perf_counter())


def gpt2_and_texts() -> tuple[Any, Any]:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("gpt2", n_layer=4, use_cache=False)
    kind: Any = transformers.AutoModelForCausalLM
    tokens = torch.randint(WORDS, (64, LENGTH))

    class Texts(torch.utils.data.Dataset[Any]):
        def __len__(self) -> int:
            return STEPS * BATCH_SIZE

        def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
            time.sleep(LOAD_S)
            return dict.fromkeys(("input_ids", "labels"), tokens[index % len(tokens)])

    return kind.from_config(config), Texts()


def with_trainer() -> None:
    import transformers

    class Trainer(transformers.Trainer):
        def training_step(self, *arguments: Any, **options: Any) -> Any:
            loss = super().training_step(*arguments, **options)
            count_step(loss)
            return loss

    model, texts = gpt2_and_texts()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, per_device_train_batch_size=BATCH_SIZE, max_steps=STEPS, save_strategy="no", disable_tqdm=True
        )
        Trainer(model, arguments, train_dataset=texts).train()


def with_accelerate() -> None:
    import accelerate
    import torch

    model, texts = gpt2_and_texts()
    accelerator = accelerate.Accelerator()
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters(), 1e-4), torch.utils.data.DataLoader(texts, BATCH_SIZE)
    )
    for batch in loader:
        loss = model(**batch).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        count_step(loss.detach())


def with_lightning() -> None:
    import lightning
    import torch

    model, texts = gpt2_and_texts()

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def training_step(self, batch: Any) -> Any:
            loss = self.model(**batch).loss
            count_step(loss.detach())
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.AdamW(self.parameters(), 1e-4)

    trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(Module(), torch.utils.data.DataLoader(texts, BATCH_SIZE))


def with_jax() -> None:
    import jax
    import numpy as np

    width = 8 * LENGTH
    weights = [jax.random.normal(jax.random.key(layer), (width, width)) / width**0.5 for layer in range(8)]
    rows = np.random.default_rng(0).standard_normal((BATCH_SIZE * LENGTH, width), np.float32)
    on_device = jax.device_put(rows)

    def loss_of(weights: Any, batch: Any) -> Any:
        hidden = batch
        for weight in weights:
            hidden = jax.numpy.tanh(hidden @ weight)
        return ((hidden - batch) ** 2).mean()

    @jax.jit
    def train_step(weights: Any, batch: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        return jax.tree.map(lambda weight, gradient: weight - gradient, weights, gradients), loss

    for _ in range(STEPS):
        time.sleep(LOAD_S * BATCH_SIZE)
        weights, loss = train_step(weights, on_device)
        count_step(loss)


if __name__ == "__main__":
    train = {"trainer": with_trainer, "accelerate": with_accelerate, "lightning": with_lightning, "jax": with_jax}
    with contextlib.redirect_stdout(sys.stderr):
        train[sys.argv[1]]()
    step_ms = 1000 * (times[1] - times[0]) / (STEPS - WARM_UP_STEPS)
    print(json.dumps({"steps": len(losses), "losses": [float(each) for each in losses], "step_ms": step_ms}))
