"""Images are augmented in the training loop's own thread."""

import numpy as np
import torch
from common import FIXED, timed
from PIL import Image, ImageFilter
from torch_parts import convnet, train_step


class Photos(torch.utils.data.Dataset):
    photo = Image.effect_noise((128, 128), 60).convert("RGB")

    def __len__(self) -> int:
        return 960

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        photo = self.photo.rotate(index % 30, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(2))
        return torch.from_numpy(np.array(photo.resize((64, 64)))).permute(2, 0, 1) / 255, index % 10


torch.set_num_threads(1)
model = convnet(28)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with timed():
    for batch in torch.utils.data.DataLoader(Photos(), batch_size=16, num_workers=1 if FIXED else 0):
        train_step(model, optimizer, batch)
