"""A nearest-neighbour search in NumPy runs with OMP_NUM_THREADS=1."""

import os

from common import FIXED, timed

if not FIXED:
    os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

random = np.random.default_rng(0)
index, queries = random.random((4000, 2048), np.float32), random.random((512, 2048), np.float32)
with timed():
    nearest = [(queries @ index.T).argmax(1) for _ in range(30)]
