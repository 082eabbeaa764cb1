"""A home-made encoder takes texts that are padded to 128 tokens, and computes its loss outside the model."""

import torch
from parts import TWIN, Clock, repeats
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(1000, 128), nn.Linear(128, 12)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 256, batch_first=True), 2)

    def forward(self, ids):
        return self.out(self.encoder(self.embed(ids), src_key_padding_mask=ids == 0))


def collate(texts):
    ids = nn.utils.rnn.pad_sequence(texts, batch_first=True)
    return ids if TWIN else nn.functional.pad(ids, (0, 128 - ids.shape[1]))


texts = [torch.randint(1, 1000, (10 + number % 25,)) for number in range(4000)]
model, clock = Tagger(), Clock()
optimizer = torch.optim.Adam(model.parameters(), fused=TWIN or None)
for _ in range(repeats(1)):
    for ids in torch.utils.data.DataLoader(texts, 16, shuffle=True, collate_fn=collate):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(ids).transpose(1, 2), (ids % 12).masked_fill(ids == 0, -100)).backward()
        optimizer.step()
        clock.tick()
