"""Small ONNX models, written in ONNX's own text form."""

from pathlib import Path

import numpy as np
import onnx

TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float double string".split()  # noqa: SIM905


def save(path, text, metadata=None, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> graph {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.helper.set_model_props(model, metadata or {})
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return str(path)


def identity(path, kind):
    return save(path, f"({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}")


def times(path, factor=2):
    return save(path, "(float[batch, 2] x) => (float[batch, 2] y) { y = Mul(x, factor) }", factor=np.float32(factor))


def quieter(path):
    text = "(float[1, samples] audio) => (float[1, samples] y) { y = Mul(audio, half) }"
    return save(path, text, {"sample_rate": "16000"}, half=np.float32(0.5))


def never(path):
    """It loads, and fails on any input."""
    text = "(float[n] x) => (float[1] y) { y = Gather(x, far) }"
    return save(path, text, far=np.array([10**9]))


def dense(path, width=512, layers=4):
    """With one row it waits for its weights, so a batch gains much."""
    steps = " ".join(f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = Relu(m{i})" for i in range(layers))
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.standard_normal((width, width), np.float32) / width**0.5 for i in range(layers)}
    return save(path, f"(float[batch, {width}] h0) => (float[batch, {width}] h{layers}) {{ {steps} }}", **weights)


def split(path):
    """Only the CPU provider has Det."""
    text = "(float[64, 48, 48] x) => (float[64] y) { m = MatMul(x, w) r = Tanh(m) [slow] y = Det(r) }"
    return save(path, text, w=np.eye(48, dtype=np.float32))
