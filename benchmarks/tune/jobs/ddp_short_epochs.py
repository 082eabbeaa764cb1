"""Two ranks start their workers anew for each short epoch, and each worker takes a while to connect."""

import time

import torch
from parts import TWIN, Clock, mlp, repeats, table, train_step

torch.distributed.init_process_group("gloo")
rows, model, clock = table(512, 256), torch.nn.parallel.DistributedDataParallel(mlp(256, 4)), Clock(whole=8)
optimizer = torch.optim.AdamW(model.parameters(), fused=TWIN or None)
sampler = torch.utils.data.DistributedSampler(rows)
options = {} if TWIN else {"num_workers": 2, "worker_init_fn": lambda _: time.sleep(0.2)}
loader = torch.utils.data.DataLoader(rows, 32, sampler=sampler, **options)
for epoch in range(repeats(60)):
    sampler.set_epoch(epoch)
    for batch in loader:
        train_step(model, optimizer, batch)
        clock.tick()
