"""Trains a small CNN for that many seconds on slow storage, with all that a long run has. Prints each epoch."""

import itertools
import os
import sys
import time
import warnings

import torch
import tqdm


class Blobs(torch.utils.data.Dataset):
    """A bright row, whose place is the label."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.002)  # The wait is short so that a few minutes hold hundreds of epochs.
        image = torch.randn(1, 8, 8)
        image[0, index % 8] += 1
        return image, index % 8


torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(144, 8))
optimizer = torch.optim.AdamW(model.parameters())
ends_at = time.monotonic() + float(sys.argv[1])
print(os.getpid())
for epoch in itertools.count():
    model.train()
    for images, labels in tqdm.tqdm(torch.utils.data.DataLoader(Blobs(1600), 8, num_workers=2), disable=True):
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    with torch.no_grad():
        for images, _ in torch.utils.data.DataLoader(Blobs(80), 8, num_workers=2):
            model(images)
    torch.save(model.state_dict(), "model.pt")
    with warnings.catch_warnings(record=True):
        warnings.warn(f"epoch {epoch} is over", stacklevel=1)
    print(epoch)
    if time.monotonic() > ends_at:
        break
time.sleep(1)  # so that its memory can be read after the last epoch
