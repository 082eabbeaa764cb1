"""Short texts are padded to the model's longest length."""

from common import FIXED, timed
from trainer_parts import arguments, llama, text
from transformers import Trainer

texts = [text(30 + number % 20, 50 if FIXED else 256) for number in range(200)]
trainer = Trainer(llama(), arguments(num_train_epochs=1), train_dataset=texts)
with timed():
    trainer.train()
