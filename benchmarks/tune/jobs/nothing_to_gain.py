"""A tuned job of a size that argv[1] seeds, whose data is ready and whose optimizer takes no time to speak of."""

import random
import sys

import torch
from parts import mlp, train_step

chance = random.Random(sys.argv[1])
width, batch = chance.choice([128, 256]), chance.choice([1024, 2048])
torch.set_num_threads(chance.choice([1, 2]))
model = mlp(width, chance.randint(2, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
rows = torch.randn(batch, width), torch.randint(10, (batch,))
while True:
    train_step(model, optimizer, rows)
