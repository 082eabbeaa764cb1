"""`run --set` and `run --apply` change what they say, and nothing else."""

import json
import textwrap

import pytest
import torch
from support import PYTHON

TRAIN = """
def train(model, batches, loss_of, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), 1e-2)
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(loss_of(batch))
        losses[-1].backward()
        optimizer.step()
    return [each.item() for each in losses]
"""


def run(sw, source, *settings):
    """Returns the JSON that the job prints last, and why each setting that had no effect had none."""
    script = sw.script(
        "import gc, json, os, torch\nfrom torch import nn\ntorch.manual_seed(0)\n" + TRAIN + textwrap.dedent(source)
    )
    done = sw("run", "--quiet", *(f"--set={each}" for each in settings), "--", PYTHON, script)
    assert done.returncode == 0, done.stderr
    report = sw.report()
    assert "does not fit" not in report.unseen
    declined = {each["setting"]: each["reason"] for each in report["run"]["applied"] if not each["took_effect"]}
    return json.loads(done.stdout.splitlines()[-1]), declined


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[settings]\nthreads = 1\nnum_wokers = 2\n", "line 3: unknown setting 'num_wokers'"),
        ("# a note\nnum_workers = -1\n", "line 2: num_workers must be a whole number from 0"),
        ("[settings]\nnum_workers = 2.5\n", "line 2: num_workers must be a whole number"),
        ("[settings]\n\ncompile = 'maybe'\n", "line 3: compile must be on or off"),
        ("[settings]\nbatch_size = 64\n", "line 2: batch_size changes what the job learns"),
        ("gc = 'off'\n[settings]\nGC = 'on'\n", "line 3: GC is given twice"),
        ("[setings]\ngc = 'off'\n", "line 1: unknown section"),
        ("[settings]\ngc = off\n", "line 2: invalid syntax"),
    ],
)
def test_a_bad_tuned_file_is_refused_by_line_before_the_job_starts(sw, text, error):
    done = sw("run", "--apply", sw.script(text, "tuned.toml"), "--", "echo", "started")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"tuned.toml, {error}" in done.stderr


def test_a_tuned_file_reads_as_people_type_it_and_precision_needs_its_flag(sw):
    (sw.folder / "tuned.toml").write_bytes(
        b'\xef\xbb\xbf[Settings]\r\nNum-Workers = "2"\r\ncompile = true\r\nprecision = "BF16"\r\n'
    )

    def passed(*options):
        return sw("run", "--quiet", "--apply", "tuned.toml", *options, "--", "printenv", "STALLWATCH_SETTINGS").stdout

    assert passed() == "num_workers=2,compile=on\n"
    assert passed("--allow-precision", "--set", "num_workers=3") == "num_workers=3,compile=on,precision=bf16\n"
    assert "not num_workers=3" in sw("report").stdout


def test_a_plain_run_loads_no_code_that_changes_a_job(sw):
    code = "import sys; print([name for name in sys.modules if name.startswith(('_stallwatch.settings', '_stallwatch.trials'))])"
    assert sw("run", "--quiet", "--", PYTHON, "-c", code).stdout == "[]\n"


def test_switches_outlast_the_jobs_own_choices(sw):
    seen, declined = run(
        sw,
        """
        from torch.cuda import empty_cache
        from torch.utils.checkpoint import checkpoint
        torch.set_num_threads(3)
        torch.autograd.set_detect_anomaly(True)
        torch.backends.cudnn.benchmark = False
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        model, calls = nn.Linear(4, 4), []
        model.register_forward_pre_hook(lambda *_: calls.append(1))
        train(model, torch.ones(3, 2, 4), lambda batch: (empty_cache(), checkpoint(model, batch, use_reentrant=False).exp().sum())[1])
        print(json.dumps([torch.get_num_threads(), torch.is_anomaly_enabled(), torch.backends.cudnn.benchmark, len(calls),
                          torch.backends.cuda.matmul.allow_tf32, os.sched_getaffinity(0) == cores, gc.get_freeze_count() > 1000]))
        """,
        *("threads=1", "detect_anomaly=off", "cudnn_benchmark=on", "gradient_checkpointing=off", "precision=tf32"),
        *("affinity=off", "gc=off", "empty_cache=off", "cuda_graphs=on", "attention=sdpa"),
    )
    assert seen == [1, False, True, 3, True, True, True]
    assert declined == {"cuda_graphs": "the model is not on a GPU", "attention": None}


def test_workers_reach_the_training_loader_see_each_epochs_changes_and_draw_their_own_numbers(sw):
    seen, declined = run(
        sw,
        """
        import numpy
        class Rows(torch.utils.data.Dataset):
            def __init__(self): self.epoch, self.generator = 0, numpy.random.default_rng(0)
            def __len__(self): return 4
            def __getitem__(self, index): return torch.tensor([index, self.epoch, os.getpid(), self.generator.integers(1 << 20), torch.get_num_threads()])
        model, rows, seen = nn.Linear(5, 1), Rows(), []
        optimizer = torch.optim.SGD(model.parameters(), 0)
        loader, held_out = (torch.utils.data.DataLoader(each) for each in (rows, Rows()))
        for rows.epoch in (0, 0, 1):
            train(model, loader, lambda batch: (seen.append(batch[0].tolist()), model(batch.float()).sum())[1], optimizer)
        with torch.no_grad():
            print(json.dumps([seen, next(iter(held_out))[0, 2].item() == os.getpid()]))
        """,
        *("num_workers=2", "persistent_workers=on", "prefetch_factor=3", "worker_threads=2", "pin_memory=on"),
    )
    rows, evaluates_in_the_loop = seen
    indices, epochs, pids, draws, threads = zip(*rows, strict=True)
    assert (indices, epochs, set(threads)) == ((0, 1, 2, 3) * 3, (0,) * 8 + (1,) * 4, {2})
    assert (len(set(pids[:8])), len(set(pids)), len(set(draws))) == (2, 4, 12)
    assert evaluates_in_the_loop
    assert declined == {"pin_memory": "there is no GPU"}


@pytest.mark.parametrize(("step", "workers"), [("1", 0), ("info.num_workers", 2)])
def test_an_iterable_dataset_gets_workers_only_if_it_shards(sw, step, workers):
    seen, declined = run(
        sw,
        f"""
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                info = torch.utils.data.get_worker_info()
                return iter(range(info.id, 6, {step}) if info else range(6))
        torch.optim.SGD(nn.Linear(1, 1).parameters())
        loader = torch.utils.data.DataLoader(Stream())
        print(json.dumps([sorted(map(int, loader)), loader.num_workers]))
        """,
        "num_workers=2",
    )
    assert seen == [list(range(6)), workers]
    assert ("does not shard" in declined.get("num_workers", "")) == (workers == 0)


def test_model_settings_keep_the_losses_and_leave_checkpoints_as_the_untuned_job_writes_them(sw):
    source = """
        import copy, safetensors.torch
        model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3))
        optimizer, layouts = torch.optim.AdamW(model.parameters(), 1e-2), set()
        look = model[2].register_forward_pre_hook(lambda _, given: layouts.add(given[0].is_contiguous()))
        losses = train(model, torch.randn(5, 2, 3, 8, 8), lambda batch: model(batch).view(-1).square().mean(), optimizer)
        look.remove()
        safetensors.torch.save_file(model.state_dict(), "model.safetensors")
        torch.save([model, optimizer.state_dict()], "whole.pt")
        average = copy.deepcopy(model)
        nn.init.zeros_(average[2].weight), nn.init.zeros_(average[2].bias)
        print(json.dumps([losses, list(layouts), average(torch.ones(1, 3, 8, 8)).abs().sum().item()]))
    """
    (expected, *_), _ = run(sw, source)
    (losses, layouts, copys_output), declined = run(sw, source, "channels_last=on", "optimizer=fused")
    assert (losses, layouts, copys_output, declined) == (pytest.approx(expected, rel=1e-3), [False], 0, {})
    model, state = torch.load(sw.folder / "whole.pt", weights_only=False)
    assert model(torch.ones(1, 3, 8, 8)).is_contiguous()
    assert not state["param_groups"][0]["fused"]


def test_a_setting_under_which_the_model_raises_is_dropped_and_the_job_goes_on(sw):
    dtype, declined = run(
        sw,
        """
        class Viewing(nn.Conv2d):
            def forward(self, images):
                self.seen = super().forward(images)
                return self.seen.view(len(images), -1)
        model = Viewing(3, 4, 3)
        train(model, torch.randn(3, 2, 3, 8, 8), lambda batch: model(batch).sum())
        print(json.dumps([str(model.seen.dtype), str(model(torch.ones(1, 3, 8, 8)).dtype)]))
        """,
        *("channels_last=on", "precision=bf16"),
    )
    assert dtype == ["torch.bfloat16", "torch.float32"]
    assert list(declined) == ["channels_last"]
    assert "view size is not compatible" in declined["channels_last"]


def test_padding_is_trimmed_only_from_training_calls_whose_loss_does_not_see_it(sw):
    source = """
        class Tagger(nn.Module):
            def __init__(self, inside):
                super().__init__()
                self.embed, self.out, self.inside, self.widths = nn.Embedding(9, 4), nn.Linear(4, 9), inside, []
            def forward(self, ids, labels):
                self.widths.append(ids.shape[1])
                return self.inside(self.out(self.embed(ids)), ids, labels)
        def entropy(logits, labels): return nn.functional.cross_entropy(logits.transpose(1, 2), labels)
        ids = torch.randint(1, 9, (8, 2, 16)) * (torch.arange(16) < 5)
        same, masked = lambda each, *_: each, lambda ids: ids.masked_fill(ids == 0, -100)
        inside, outside, labels_of = {
            "masked inside": (lambda logits, _, labels: entropy(logits, labels), same, masked),
            "masked outside": (same, lambda logits, labels: entropy(logits / logits.norm(dim=2, keepdim=True), labels), masked),
            "unmasked inside": (lambda logits, _, labels: entropy(logits, labels), same, same),
            "unmasked outside": (same, entropy, same),
            "mean inside": (lambda logits, *_: logits.mean(1), lambda pooled, _: pooled.square().mean(), same),
            "mean outside": (same, lambda logits, _: logits.mean(1).square().mean(), same),
        }[%r]
        model = Tagger(inside)
        losses = train(model, ids, lambda batch: outside(model(batch, labels_of(batch)), labels_of(batch)))
        with torch.no_grad():
            model(ids[0], ids[0])
        print(json.dumps([losses, model.widths[-2:]]))
    """
    for case in (
        "masked inside",
        "masked outside",
        "unmasked inside",
        "unmasked outside",
        "mean inside",
        "mean outside",
    ):
        (losses, widths), declined = run(sw, source % case, "trim_padding=on")
        if case.startswith("masked"):
            assert (widths, declined) == ([5, 16], {}), case
            assert losses == pytest.approx(run(sw, source % case)[0][0], rel=1e-4)
        else:
            assert (widths, "padd" in declined["trim_padding"]) == ([16, 16], True), case


def test_trls_trainer_gets_its_own_options_and_the_same_losses(sw):
    source = """
        import datasets, tokenizers, transformers, trl
        config = transformers.LlamaConfig(vocab_size=50, hidden_size=16, intermediate_size=16, num_hidden_layers=1,
                                          num_attention_heads=2, attn_implementation="eager")
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(each): each for each in range(50)}, "0"))
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0", eos_token="1")
        rows = datasets.Dataset.from_dict({"input_ids": torch.randint(2, 50, (12, 6)).tolist()})
        options = trl.SFTConfig("out", per_device_train_batch_size=2, num_train_epochs=1, logging_steps=1, use_cpu=True,
                                bf16=False, pad_to_multiple_of=32, report_to=[])
        trainer = trl.SFTTrainer(transformers.LlamaForCausalLM(config), options, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
        print(json.dumps([[each["loss"] for each in trainer.state.log_history[:-1]], trainer.args.dataloader_num_workers,
                          trainer.model.config._attn_implementation]))
    """
    (expected, *_), _ = run(sw, source)
    seen, declined = run(sw, source, "num_workers=1", "attention=sdpa", "trim_padding=on", "gradient_checkpointing=off")
    assert (seen, declined) == ([pytest.approx(expected, rel=1e-3), 1, "sdpa"], {})


def test_an_onnx_session_gets_its_threads_and_spinning(sw):
    seen, declined = run(
        sw,
        """
        import graphs, onnxruntime, pathlib
        graphs.times(pathlib.Path("twice.onnx"))
        options = onnxruntime.InferenceSession("twice.onnx").get_session_options()
        print(json.dumps([options.intra_op_num_threads, options.get_session_config_entry("session.intra_op.allow_spinning")]))
        """,
        *("threads=3", "spinning=off"),
    )
    assert (seen, declined) == ([3, "0"], {})


@pytest.mark.soak
def test_a_compiled_model_keeps_its_losses_and_its_keys(sw):
    source = """
        model = nn.Sequential(nn.Linear(4, 4), nn.GELU())
        losses = train(model, torch.randn(4, 2, 4), lambda batch: model(batch).sum())
        print(json.dumps([losses, list(model.state_dict()), torch._dynamo.utils.counters["stats"]["unique_graphs"]]))
    """
    (expected, keys, _), _ = run(sw, source)
    assert run(sw, source, "compile=on") == ([pytest.approx(expected, rel=1e-3), keys, 1], {})
