"""resnet18 scores a folder of photos on one thread, in the default memory layout."""

import torch
import torchvision
from parts import TWIN, Clock, Photos, repeats

torch.set_num_threads(2 if TWIN else 1)
model, clock = torchvision.models.resnet18().eval(), Clock()
if TWIN:
    model = model.to(memory_format=torch.channels_last)
with torch.inference_mode():
    for photos, _ in torch.utils.data.DataLoader(Photos(repeats(1200), 112), 4):
        model(photos).argmax(1).tolist()
        clock.tick()
