"""An ONNX Runtime session has the thread count of a much larger machine."""

import numpy
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from parts import TWIN, Clock, repeats

weights = [numpy_helper.from_array(numpy.eye(512, dtype=numpy.float32), f"w{n}") for n in range(12)]
nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"y{n}"]) for n in range(12)]
nodes += [helper.make_node("Tanh", [f"y{n}"], [f"x{n + 1}"]) for n in range(12)]
ends = [[helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["rows", 512])] for n in (0, 12)]
graph = helper.make_graph(nodes, "mlp", *ends, weights)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2 if TWIN else 32
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
session, clock = onnxruntime.InferenceSession(model.SerializeToString(), options), Clock()
for _ in range(repeats(2000)):
    session.run(None, {"x0": numpy.random.rand(64, 512).astype(numpy.float32)})
    clock.tick()
