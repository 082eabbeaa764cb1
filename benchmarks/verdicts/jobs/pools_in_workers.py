"""Each loader worker whitens its rows with a BLAS pool as wide as the machine."""

import numpy as np
import torch
from common import FIXED, timed
from threadpoolctl import threadpool_limits
from torch_parts import mlp, train_step


class Spectra(torch.utils.data.Dataset):
    basis = np.random.default_rng(0).random((256, 256), np.float32)

    def __len__(self) -> int:
        return 2400

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.from_numpy((self.basis @ self.basis @ self.basis).mean(0) / 1e4), index % 10


def size_pools(_worker: int) -> None:
    threadpool_limits(1 if FIXED else 4)


torch.set_num_threads(1)
model = mlp(256, 4)
optimizer = torch.optim.Adam(model.parameters())
with timed():
    for batch in torch.utils.data.DataLoader(Spectra(), batch_size=4, num_workers=2, worker_init_fn=size_pools):
        train_step(model, optimizer, batch)
