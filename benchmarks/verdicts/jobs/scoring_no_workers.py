"""Batch inference reads its rows from object storage between model calls."""

import torch
from common import FIXED, timed
from torch_parts import Bucket, mlp

torch.set_num_threads(1)
model = mlp(1024, 12).eval()
loader = torch.utils.data.DataLoader(Bucket(1200, 1024, 0.002), batch_size=16, num_workers=4 if FIXED else 0)
with timed(), torch.inference_mode():
    labels = [model(rows).argmax(1).tolist() for rows, _ in loader]
