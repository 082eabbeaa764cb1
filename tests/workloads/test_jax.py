"""JAX, Flax and Keras: steps, compiles and losses, no harm, and the verdicts of recorded runs."""

import json

import pytest
from support import PYTHON, recorded

STEP = """
import sys, time, jax, jax.numpy as jnp, numpy as np
traces = []
weights = [jnp.eye(256) / 2 for _ in range(4)]
def loss_of(weights, x):
    for each in weights:
        x = jax.nn.gelu(x @ each)
    return (x ** 2).mean()
@jax.jit
def step(weights, x):
    traces.append(x.shape)
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return [each - 0.01 * gradient for each, gradient in zip(weights, gradients)], loss
evaluate = jax.jit(loss_of)
def ones(rows): return np.ones((rows, 256), "float32")
"""


def compiles_of(report):
    return {each["function"]: (each["count"], each["reason"]) for each in report["compiles"]}


def test_steps_samples_losses_and_compiles_are_exact_and_nothing_more_is_traced(sw):
    source = """
import pickle
reads = [float, lambda loss: loss.item(), lambda loss: np.asarray(loss), lambda loss: f"{loss:.9f}", jax.device_get]
for at in range(10):
    weights, loss = step(weights, ones(8 if at < 9 else 3))
    print(float(reads[at % 5](loss)))
    if at == 5: print(evaluate(weights, ones(2)))
scale = jax.jit(lambda x, by: x * by, static_argnums=1)
for by in (2, 3): scale(1.0, by)
for _ in range(2): jax.jit(lambda x: x + 1)(1.0)
try:
    step(weights, ones(2)[:, :5])
except TypeError as error:
    print(error)
print(traces, type(step), step._cache_size(), pickle.loads(pickle.dumps(loss)))
"""
    bare = sw.same_as_bare(PYTHON, sw.script(STEP + source))
    assert bare.returncode == 0, bare.stderr
    report = sw.report()
    assert ("hook" not in report.unseen, report["training"]["steps"]) == (True, 10)
    loss = report["metrics"]["loss"]
    assert (loss["count"], loss["first"], loss["last_step"]) == (10, float(bare.stdout.split()[0]), 10)
    rate = report["throughput"]
    assert rate["samples_per_s"] / rate["per_s"] == pytest.approx((7 * 8 + 3) / 8)
    assert report["training"]["phases"]["backward"] is None
    compiles = compiles_of(report)
    assert (compiles["step"], compiles["loss_of"]) == ((2, "shapes change: x from (8, 256) to (3, 256)"), (1, None))
    assert {(2, "a static argument changes: by from 2 to 3"), (2, "it is jitted anew each time")} < set(
        compiles.values()
    )


def test_flax_with_optax_has_its_steps_and_its_loss_in_both_interfaces(sw):
    source = """
import jax, numpy as np, optax
from flax import linen, nnx
from flax.training.train_state import TrainState
x = np.ones((6, 4), "float32")
layer = linen.Dense(2)
state = TrainState.create(apply_fn=layer.apply, params=layer.init(jax.random.key(0), x), tx=optax.adam(0.1))
@jax.jit
def train_linen(state, batch):
    loss, gradients = jax.value_and_grad(lambda own: (state.apply_fn(own, batch["x"]) ** 2).mean())(state.params)
    return state.apply_gradients(grads=gradients), {"accuracy": loss * 0, "loss": loss}
for _ in range(5):
    state, metrics = train_linen(state, {"x": x})
    print(float(metrics["accuracy"]), float(metrics["loss"]))
model = nnx.Linear(4, 2, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
@nnx.jit
def train_nnx(model, optimizer, x):
    loss, gradients = nnx.value_and_grad(lambda own: (own(x) ** 2).mean())(model)
    optimizer.update(model, gradients)
    return loss
for _ in range(7): loss = train_nnx(model, optimizer, x)
print(float(loss))
"""
    bare = sw.same_as_bare(PYTHON, sw.script(source))
    assert bare.returncode == 0, bare.stderr
    report = sw.report()
    # A second function's first call may be another part of the same step, as a GAN's is.
    assert report["training"]["steps"] == 5 + 7 - 1
    loss, printed = report["metrics"]["loss"], bare.stdout.split()
    assert (loss["count"], loss["first"], loss["last"]) == (6, float(printed[1]), float(printed[-1]))
    assert report["throughput"]["samples_per_s"] / report["throughput"]["per_s"] == pytest.approx(6, rel=0.15)


@pytest.mark.parametrize(
    ("jitted", "train", "evaluate"),
    [
        ("both = jax.jit(either, static_argnames='train')", "both(weights, x)", "both(weights, x, train=False)"),
        ("both = jax.jit(either, static_argnums=2)", "both(weights, x, True)", "both(weights, x, False)"),
        ("a, b = jax.jit(either), jax.jit(partial(either, train=False))", "a(weights, x)", "b(weights, x)"),
    ],
    ids=["keyword", "position", "jitted_twice"],
)
def test_a_function_that_also_evaluates_is_a_step_only_when_it_trains(sw, jitted, train, evaluate):
    source = f"""
from functools import partial
def either(weights, x, train=True):
    return step.__wrapped__(weights, x) if train else (weights, loss_of(weights, x) + 100)
{jitted}
x = ones(8)
for epoch in range(3):
    for _ in range(4): float({evaluate}[1])
    for _ in range(5):
        weights, loss = {train}
        float(loss)
float({evaluate}[1])
"""
    report = sw.record(STEP + source)
    assert (report["training"]["steps"], report["metrics"]["loss"]["count"]) == (15, 15)
    assert report["metrics"]["loss"]["last"] < 100


def test_a_function_compiled_ahead_of_time_is_named_as_not_seen(sw):
    assert "ahead of time" in sw.record(STEP + "step.lower(weights, ones(2)).compile()(weights, ones(2))").unseen


@recorded
def test_an_update_outside_jit_is_not_taken_for_input(sw):
    source = """
import optax
weights, x, adam = [jnp.eye(256) / 2 for _ in range(8)], ones(1), optax.adam(0.001)
find_gradients, state = jax.jit(jax.grad(loss_of)), adam.init(weights)
for _ in range(400):
    updates, state = adam.update(find_gradients(weights, x), state)
    weights = optax.apply_updates(weights, updates)
"""
    report = sw.record(STEP + source)
    assert (report["verdict"]["cause"], "outside jit" in report["verdict"]["remedy"]) == ("stage_cpu", True)
    assert not report["training"]["phases"]["evaluation"]


@recorded
def test_a_step_that_compiles_each_time_is_the_verdict_and_not_its_memory(sw):
    report = sw.record(STEP + "for at in range(70): weights = jax.block_until_ready(step(weights, ones(128 + at)))[0]")
    assert (report.causes, report["verdict"]["line"]["line"]) == (["recompile"], STEP.count("\n") + 1)
    assert (report["fixes"][0]["setting"], report["fixes"][0]["speedup"] > 10) == ("fixed_shapes", True)


@recorded
def test_the_gain_of_fixed_shapes_is_unknown_if_the_device_works_while_jax_compiles(sw):
    report = sw.record(STEP + "for at in range(30): weights, _ = step(weights, ones(128 + at))")
    assert [(each["setting"], each["speedup"]) for each in report["fixes"]] == [("fixed_shapes", None)]


@recorded
@pytest.mark.parametrize(
    ("wait_s", "read", "cause"),
    [("0.02", "float(loss)", "input"), ("0", "np.mean(np.asarray(loss))", "stage_cpu"), ("0.001", "", "stage_cpu")],
    ids=["slow", "read_by_numpy", "hidden"],
)
def test_input_counts_only_while_the_device_has_nothing_to_do(sw, wait_s, read, cause):
    source = f"""
def batches():
    for _ in range(300):
        time.sleep({wait_s})
        yield batch
batch = ones(512)
for x in batches():
    weights, loss = step(weights, x)
    {read}
"""
    report = sw.record(STEP + source)
    assert report["verdict"]["cause"] == cause
    assert cause != "input" or report["verdict"]["line"]["function"] == "batches"


KERAS = """
import os, sys, time
os.environ["KERAS_BACKEND"] = sys.argv[1]
import keras, numpy as np
keras.utils.set_random_seed(0)
class Batches(keras.utils.PyDataset):
    def __len__(self): return int(sys.argv[2])
    def __getitem__(self, index):
        time.sleep(float(sys.argv[3]))
        return np.full((4, 3), index % 5, "float32"), np.zeros((4, 1), "float32")
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
model.compile("adam", "mse", metrics=["mae"])
data = Batches(workers=1)
"""
BACKENDS = pytest.mark.parametrize("backend", ["jax", "torch"])


@BACKENDS
def test_keras_fit_has_its_steps_epochs_and_metrics_and_the_same_history(sw, backend):
    source = "import json; print(json.dumps(model.fit(data, epochs=2, verbose=0, validation_data=data[1]).history))"
    bare = sw.same_as_bare(PYTHON, sw.script(KERAS + source), backend, "6", "0")
    assert bare.returncode == 0, bare.stderr
    report, history = sw.report(), json.loads(bare.stdout)
    assert [report["training"][key] for key in ("steps", "total_steps", "epoch")] == [12, 12, 2]
    lasts = [report["metrics"][name]["last"] for name in ("loss", "mae", "eval_loss")]
    assert lasts == pytest.approx([history[name][-1] for name in ("loss", "mae", "val_loss")])
    assert "hook" not in report.unseen


def test_a_keras_log_that_a_later_one_overtook_is_not_the_last(sw):
    source = """
class InOrder(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None): pass
class Late(keras.callbacks.CallbackList):
    def _on_train_batch_end(self, batch, logs=None):
        if batch == 1: self.held = logs
        else: super()._on_train_batch_end(batch, logs)
        if batch == 5: super()._on_train_batch_end(1, self.held)
callbacks = Late([InOrder()], add_history=True, model=model)
print(model.fit(data, verbose=0, shuffle=False, callbacks=callbacks).history["mae"][0])
"""
    done = sw("run", "--quiet", "--", PYTHON, sw.script(KERAS + source), "jax", "6", "0")
    assert done.returncode == 0, done.stderr
    mae = sw.report()["metrics"]["mae"]
    assert (mae["count"], mae["last"]) == (5, pytest.approx(float(done.stdout)))


def test_keras_predictions_around_a_fit_are_not_steps(sw):
    source = "model.predict(data, verbose=0); model.fit(data, epochs=2, verbose=0); model.predict(data, verbose=0)"
    training = sw.record(KERAS + source, "jax", "6", "0")["training"]
    assert (training["steps"], training["total_steps"]) == (12, 12)


@recorded
@BACKENDS
@pytest.mark.parametrize("call", ["fit", "predict"])
def test_keras_with_slow_input_is_given_its_own_workers(sw, backend, call):
    report = sw.record(KERAS + f"model.{call}(data, verbose=0)", backend, "150", "0.04")
    fix = report["fixes"][0]
    assert (report["verdict"]["cause"], fix["code"], fix["precondition"]) == (
        "input",
        "keras.utils.PyDataset(workers=8)",
        None,
    )
    assert (report["training"]["steps"], report["training"]["total_steps"]) == (150, 150)
    ceiling, two = (
        json.loads(sw("whatif", each, "--json").stdout)["speedup"] for each in ("without=input", "workers=2")
    )
    assert ceiling >= fix["speedup"] > two == pytest.approx(2, rel=0.2)


@recorded
def test_the_pool_of_xla_is_not_called_too_many_threads(sw):
    source = """
hidden = [keras.layers.Dense(256, "relu") for _ in range(2)]
model = keras.Sequential([*hidden, keras.layers.Dropout(0.5), keras.layers.Dense(16)])
model.compile("sgd", "mse")
model.fit(np.random.random((50_000, 128)), np.random.random((50_000, 16)), epochs=4, verbose=0)
"""
    report = sw.record(KERAS + source, "jax", "1", "0")
    assert report["training"]["steps"] == 4 * 1563
    assert "oversubscription" not in [each["cause"] for each in report["findings"]]
    assert not any("torch" in (each["code"] or "") for each in report["fixes"])


@recorded
def test_the_python_work_of_nnx_is_not_input(sw):
    report = sw.record("""
import numpy as np, optax
from flax import nnx
model = nnx.Sequential(*[nnx.Linear(4, 4, rngs=nnx.Rngs(0)) for _ in range(6)])
optimizer, x = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param), np.ones((6, 4), "float32")
@nnx.jit
def train(model, optimizer, x):
    optimizer.update(model, nnx.grad(lambda own: (own(x) ** 2).mean())(model))
for _ in range(3000): train(model, optimizer, x)
""")
    phases = report["training"]["phases"]
    assert (report["verdict"]["cause"], phases["other"] > 10 * phases["input"]) == ("stage_cpu", True)
    assert "nnx.split" in sw("report").stdout
