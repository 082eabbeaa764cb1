"""A small convolutional network reads its images from slow storage, with no workers."""

import torch
from parts import TWIN, Clock, Remote, repeats, train_step
from torch import nn

images = torch.utils.data.TensorDataset(torch.randn(3200, 3, 32, 32), torch.randint(10, (3200,)))
layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(32, 32, 3), nn.ReLU()]
model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
if TWIN:
    model = model.to(memory_format=torch.channels_last)
optimizer, clock = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), Clock()
loader = torch.utils.data.DataLoader(
    Remote(images, 0.004), 16, shuffle=True, num_workers=12 * TWIN, persistent_workers=TWIN
)
for _ in range(repeats(2)):
    for batch in loader:
        train_step(model, optimizer, batch)
        clock.tick()
