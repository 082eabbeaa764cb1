"""torch is given the thread count of a much larger machine."""

import torch
from common import FIXED, timed
from torch_parts import convnet, train_step

torch.set_num_threads(2 if FIXED else 16)
model = convnet(16)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
images = torch.utils.data.TensorDataset(torch.randn(480, 3, 32, 32), torch.randint(10, (480,)))
with timed():
    for batch in torch.utils.data.DataLoader(images, batch_size=16):
        train_step(model, optimizer, batch)
