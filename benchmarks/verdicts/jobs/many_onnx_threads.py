"""An ONNX Runtime session is given the thread count of a much larger machine."""

import numpy as np
import onnxruntime
from common import FIXED, timed
from onnx_parts import save_mlp

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2 if FIXED else 12
session = onnxruntime.InferenceSession(save_mlp(512, 8), options)
rows = np.ones((64, 512), np.float32)
with timed():
    for _ in range(200):
        session.run(None, {"x0": rows})
