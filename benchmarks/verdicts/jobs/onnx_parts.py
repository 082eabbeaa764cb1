"""A model for the ONNX Runtime jobs."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_mlp(width: int, depth: int) -> str:
    weights = [numpy_helper.from_array(np.eye(width, dtype=np.float32), f"w{n}") for n in range(depth)]
    nodes = []
    for n in range(depth):
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]),
            helper.make_node("Tanh", [f"y{n}"], [f"x{n + 1}"]),
        ]
    ends = [[helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, ["rows", width])] for n in (0, depth)]
    graph = helper.make_graph(nodes, "mlp", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), "mlp.onnx")
    return "mlp.onnx"
