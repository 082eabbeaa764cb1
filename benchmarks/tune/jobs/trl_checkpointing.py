"""TRL's SFTTrainer recomputes a model that fits easily, as it does by default, and pads to a multiple of 128."""

import datasets
import tokenizers
import torch
import transformers
import trl
from parts import TWIN, repeats, trainer_clock

config = transformers.LlamaConfig(
    vocab_size=500, hidden_size=128, intermediate_size=384, num_hidden_layers=4, num_attention_heads=4
)
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(each): each for each in range(500)}, "0"))
tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0", eos_token="1")
rows = datasets.Dataset.from_dict(
    {"input_ids": [torch.randint(2, 500, (30 + each % 30,)).tolist() for each in range(2000)]}
)
waste = {"gradient_checkpointing": False} if TWIN else {"pad_to_multiple_of": 128}
options = trl.SFTConfig("out", max_steps=repeats(200), use_cpu=True, bf16=False, report_to=[], **waste)
model = transformers.LlamaForCausalLM(config)
trl.SFTTrainer(model, options, train_dataset=rows, processing_class=tokenizer, callbacks=trainer_clock()).train()
