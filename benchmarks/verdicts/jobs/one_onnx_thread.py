"""An ONNX Runtime session is given one thread."""

import numpy as np
import onnxruntime
from common import FIXED, timed
from onnx_parts import save_mlp

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2 if FIXED else 1
session = onnxruntime.InferenceSession(save_mlp(768, 6), options)
rows = np.ones((256, 768), np.float32)
with timed():
    for _ in range(150):
        session.run(None, {"x0": rows})
