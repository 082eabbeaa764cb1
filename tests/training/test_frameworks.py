"""Trainer, Accelerate, Lightning, and jobs that are not PyTorch training."""

import sys
import textwrap
from pathlib import Path

import pytest
from pytest import approx  # noqa: PT013
from support import PYTHON, recorded


@recorded(live=True)
def test_a_resumed_trainer_has_its_steps_its_metrics_and_its_own_names_for_settings(train):
    report = train("""
        import transformers
        class Texts(torch.utils.data.Dataset):
            def __len__(self):
                return 96
            def __getitem__(self, index):
                time.sleep(0.01)
                return dict.fromkeys(("input_ids", "labels"), torch.arange(8) + index % 8)
        config = transformers.GPT2Config(
            vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
        def trainer(steps):
            arguments = transformers.TrainingArguments(
                "out", max_steps=steps, per_device_train_batch_size=2, gradient_accumulation_steps=2, logging_steps=1,
                eval_strategy="steps", eval_steps=12, save_steps=4 if steps == 4 else 12, report_to=[], use_cpu=True,
                disable_tqdm=True)
            held_out = torch.utils.data.Subset(Texts(), range(4))
            return transformers.Trainer(
                transformers.GPT2LMHeadModel(config), arguments, train_dataset=Texts(), eval_dataset=held_out)
        from stallwatch import _native
        first = trainer(4)
        _native.pause(True)
        first.train()
        _native.pause(False)
        resumed = trainer(36)
        resumed.train(resume_from_checkpoint=True)
        logs = resumed.state.log_history
        latest = {name: value for each in logs for name, value in each.items()}
        print(json.dumps({name: latest[name] for name in ("loss", "eval_loss", "grad_norm")}))
    """)
    training, metrics = report["training"], report["metrics"]
    assert (training["steps"], training["total_steps"], training["resumed_from"], training["epoch"]) == (36, 36, 4, 1.5)
    assert {name: metrics[name]["last"] for name in report.truth} == approx(report.truth, rel=1e-4)
    assert [metrics[name]["count"] for name in ("loss", "lr", "grad_norm", "eval_loss")] == [32, 32, 32, 3]
    assert min(training["phases"][phase] for phase in ("evaluation", "checkpoint", "forward", "backward")) > 0
    assert "transformers" in report["quality"]["hooks"]
    assert report["run"]["versions"].keys() >= {"torch", "transformers", "accelerate"}
    if report.is_recorded:
        assert report["throughput"]["tokens_per_s"] == approx(32 * report["throughput"]["per_s"], rel=0.05)
        assert report.verdict == ("input", "loader")
        assert "dataloader_num_workers=" in report["verdict"]["remedy"]


@recorded
def test_accelerate_launch_with_accumulation(train):
    launcher = (str(Path(sys.executable).with_name("accelerate")), "launch", "--cpu", "--num_processes", "1")
    report = train(
        """
        import accelerate
        accelerator = accelerate.Accelerator(gradient_accumulation_steps=2)
        model = Model()
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=30)
        model, optimizer, batches, schedule = accelerator.prepare(model, optimizer, loader(20), schedule)
        losses = []
        for epoch in range(2):
            for batch in batches:
                with accelerator.accumulate(model):
                    loss = loss_of(model, batch)
                    losses.append(loss.item())
                    accelerator.backward(loss)
                    optimizer.step()
                    schedule.step()
                    optimizer.zero_grad()
        accelerator.save_state("saved")
        print(json.dumps({"loss": sum(losses[-2:]) / 2}))
    """,
        launcher=launcher,
    )
    training = report["training"]
    assert (training["steps"], training["total_steps"], report["findings"]) == (20, 30, [])
    assert report["metrics"]["loss"]["last"] == approx(report.truth["loss"])
    assert report["throughput"]["samples_per_s"] == approx(8 * report["throughput"]["per_s"], rel=0.05)
    assert training["phases"]["checkpoint"] > 0


@recorded(live=["lightning"])
@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_lightning_with_accumulation_validation_and_what_it_logs(train, package):
    report = train(f"""
        import {package} as lightning
        losses = []
        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = Model()
            def training_step(self, batch, number):
                time.sleep(0.005)
                loss = loss_of(self.model, batch)
                losses.append(loss.item())
                self.log("accuracy", number / 10)
                return loss
            def validation_step(self, batch, number):
                self.log("val_loss", loss_of(self.model, batch))
            def configure_optimizers(self):
                return sgd(self)
        trainer = lightning.Trainer(
            max_epochs=3, accumulate_grad_batches=2, val_check_interval=0.5,
            enable_progress_bar=False, log_every_n_steps=2)
        trainer.fit(Module(), loader(16), loader(3, lambda _: time.sleep(0.01)))
        held_out = trainer.callback_metrics["val_loss"].item()
        print(json.dumps({{"loss": sum(losses[-2:]) / 2, "eval_loss": held_out, "accuracy": 1.5}}))
    """)
    training, metrics = report["training"], report["metrics"]
    assert (training["steps"], training["total_steps"], training["epoch"]) == (24, 24, 3)
    assert {name: metrics[name]["last"] for name in report.truth} == approx(report.truth)
    assert metrics["eval_loss"]["count"] == 6
    if report.is_recorded:
        step_ms = training["by_rank"][0]["step_ms"]
        assert (step_ms["forward"], step_ms["backward"]) == (
            approx(35, abs=5),
            approx(24, abs=4),
        )  # 30 and 20 are asleep
        assert max(step_ms["optimizer"], step_ms["input"]) < 4
        assert report.causes == ["evaluation"]
        assert "val_check_interval" in report["verdict"]["remedy"]


@recorded
def test_code_in_an_installed_package_has_hot_lines_and_the_frameworks_name_for_the_setting(sw):
    package = sw.folder / "site-packages" / "ultralytics"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        textwrap.dedent("""
        import time, torch
        def mosaic(index):
            time.sleep(0.02)
            return torch.ones(4)
        class Images:
            def __len__(self):
                return 80
            def __getitem__(self, index):
                return mosaic(index)
        def train():
            model = torch.nn.Linear(4, 1)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
            for batch in torch.utils.data.DataLoader(Images(), 2):
                model(batch).square().sum().backward()
                optimizer.step()
    """)
    )
    sw.env["PYTHONPATH"] = str(package.parent)
    verdict = sw.record("import ultralytics; ultralytics.train()")["verdict"]
    assert (verdict["cause"], verdict["line"]["function"]) == ("input", "mosaic")
    assert "Set workers=" in verdict["remedy"]


@recorded(live=True)
def test_another_framework_gets_its_steps_from_tqdm_and_is_told_what_it_lacks(sw):
    (sw.folder / "tensorflow.py").write_text("__version__ = '0.0'")
    report = sw.record("""
        import time, tensorflow, tqdm
        for _ in tqdm.trange(1000, disable=True):
            pass
        with tqdm.tqdm(total=200, file=open("/dev/null", "w")) as bar:
            for _ in range(150):
                time.sleep(0.01)
                bar.update()
    """)
    training = report["training"]
    assert (training["steps"], training["total_steps"], training["phases"]) == (150, 200, None)
    assert report["throughput"]["unit"] == "step"
    assert "PyTorch and JAX give those" in report.unseen
    if sw.is_recorded:
        assert report["throughput"]["per_s"] == approx(97, rel=0.1)


@recorded(live=True)
def test_one_thread_with_a_bar_has_items_and_serial_parts(sw):
    report = sw.record("""
        import time, tqdm
        def read():
            time.sleep(0.003)
        def infer():
            time.sleep(0.012)
        def write():
            time.sleep(0.005)
        for _ in tqdm.tqdm(range(200), disable=True):
            read(), infer(), write()
    """)
    assert (report["throughput"]["count"], report["training"]) == (200, None)
    if sw.is_recorded:
        parts = {part["name"]: part["share"] for part in report.stages["main"]["parts"]}
        assert [parts[name] for name in ("read", "infer", "write")] == approx([0.15, 0.6, 0.25], abs=0.12)


@recorded
def test_an_unmodified_sentence_transformer_has_its_batches_and_parts(sw):
    script = sw.script("""
        import pydoc_data.topics
        from sentence_transformers import SentenceTransformer
        texts = [each[:400] for topic in pydoc_data.topics.topics.values() for each in topic.split("\\n\\n")][:640]
        SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(texts, batch_size=16)
    """)
    done = sw("run", "--", PYTHON, script)
    assert done.returncode == 0, done.stderr
    report = sw.report()
    assert (report.verdict, report["findings"]) == (("stage_cpu", "main"), [])
    assert (report["throughput"]["unit"], report["throughput"]["count"]) == ("item", 40)
    parts = report.stages["main"]["parts"]
    assert parts[0]["share"] > 0.7
    assert parts[0]["name"] in sw("report").stdout
    assert "tokenize" in [part["name"] for part in parts]
