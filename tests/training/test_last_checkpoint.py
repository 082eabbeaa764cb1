"""Ahead of a cap the frameworks save, though the script has asked for no checkpoint."""

import json

import pytest

pytestmark = pytest.mark.soak

CAP = ("--max-time", "36s")


def test_trainer_saves_once(train, sw):
    source = """
        import transformers
        config = transformers.GPT2Config(
            vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
        arguments = transformers.TrainingArguments(
            "out", max_steps=10**6, save_strategy="no", report_to=[], use_cpu=True, disable_tqdm=True)
        texts = [dict.fromkeys(("input_ids", "labels"), torch.arange(8))] * 64
        transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=texts).train()
    """
    report = train(source, options=CAP, status=124)
    (state,) = sw.folder.glob("out/checkpoint-*/trainer_state.json")
    assert 0 < json.loads(state.read_text())["global_step"] < report["training"]["steps"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_lightning_saves_once_and_goes_on(train, sw, ranks):
    source = f"""
        import lightning
        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = Model()
            def training_step(self, batch, number):
                return loss_of(self.model, batch)
            def configure_optimizers(self):
                return sgd(self)
        trainer = lightning.Trainer(
            max_epochs=-1, enable_progress_bar=False, enable_checkpointing=False, logger=False, devices={ranks})
        trainer.fit(Module(), loader(16))
    """
    report = train(source, options=CAP, status=124)
    (saved,) = sw.folder.glob("before-cap-step=*.ckpt")
    assert 0 < int(saved.stem.partition("=")[2]) < report["training"]["steps"] - 20
