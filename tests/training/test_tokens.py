"""Tokens leave out the padding wherever a batch shows it."""

import pytest
from pytest import approx  # noqa: PT013

# Each batch has two rows of 16 positions, with 4 and 8 real tokens. So 20 are padding, and 16 of those are trimmable.
SOURCE = """
    import collections, stallwatch, sys, torch
    if sys.argv[1] == "old":
        del torch.Tensor.__dlpack_c_exchange_api__
    mask = (torch.arange(16) < torch.tensor([[4], [8]])).long()
    ids = (torch.arange(16) + 1) * mask
    named = {"input_ids": ids, "attention_mask": mask}
    BATCHES = {
        "mask": named,
        "encoding": collections.UserDict(named),
        "left": {"input_ids": ids.flip(1), "attention_mask": mask.flip(1).bool()},
        "tuple": (ids, 1 - mask, mask),
        "labels": (ids, ids.masked_fill(mask == 0, -100)),
        "embedding": (ids,),
        "arguments": None,
        "unknown": (ids, ids),
    }
    class Model(torch.nn.Embedding):
        def forward(self, input_ids, attention_mask=None):
            return super().forward(input_ids).sum()
    for name, batch in BATCHES.items():
        with stallwatch.record(name, quiet=True):
            model = Model(17, 2, padding_idx=0 if name == "embedding" else None)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for _ in torch.utils.data.DataLoader(range(12), 2, collate_fn=lambda _: batch) if batch else range(6):
                (model(ids) if batch else model(ids, attention_mask=mask)).backward()
                optimizer.step()
"""


@pytest.mark.parametrize("torch", ["new", pytest.param("old", marks=pytest.mark.soak)])
def test_padding_is_told_from_a_mask_from_labels_or_from_the_embedding_and_is_otherwise_unknown(sw, torch):
    done = sw.bare("python", sw.script(SOURCE), torch)
    assert (done.returncode, done.stderr) == (0, "")
    for name in ("mask", "encoding", "left", "tuple", "labels", "embedding", "arguments", "unknown"):
        report = sw.report(name)
        throughput, settings = report["throughput"], report["run"]["settings"]
        found = (throughput["padding_share"], settings.get("padding_pct"), settings.get("trimmable_pct"))
        assert (name, *found, report.unseen) == (name, *((None,) * 3 if name == "unknown" else (0.625, 62, 50)), "")
        assert throughput["tokens_per_s"] == approx((32 if name == "unknown" else 12) * throughput["per_s"]), name


COLLATORS = """
    import stallwatch, torch
    from accelerate.data_loader import prepare_data_loader
    COLLATORS = {
        "plain": lambda rows: torch.stack(rows),
        "pairs": lambda rows: torch.stack(rows * 2),
        "packed": lambda rows: torch.cat(rows)[None],
        "time_first": lambda rows: torch.stack(rows, 1),
    }
    LOADERS = {
        "own": (4, lambda loader: loader),
        "prepared": (4, lambda loader: prepare_data_loader(loader, use_seedable_sampler=True)),
        "split": (8, lambda loader: prepare_data_loader(loader, num_processes=2, process_index=0, split_batches=True)),
    }
    for collator, collate in COLLATORS.items():
        for kind, (size, prepare) in LOADERS.items():
            with stallwatch.record(f"{collator}-{kind}", quiet=True):
                model = torch.nn.Embedding(2, 2)
                optimizer = torch.optim.SGD(model.parameters(), 0.1)
                rows = [torch.ones(6, dtype=torch.long)] * (8 * size)
                for batch in prepare(torch.utils.data.DataLoader(rows, size, shuffle=True, collate_fn=collate)):
                    model(batch).sum().backward()
                    optimizer.step()
"""


def test_samples_are_the_loaders_whatever_rows_the_collator_makes_of_them(sw):
    done = sw.bare("python", sw.script(COLLATORS))
    assert done.returncode == 0, done.stderr
    for collator in ("plain", "pairs", "packed", "time_first"):
        for kind in ("own", "prepared", "split"):
            report = sw.report(f"{collator}-{kind}")
            throughput, length = report["throughput"], 12 if collator == "pairs" else 6
            found = (throughput["tokens_per_s"] / throughput["samples_per_s"], report["run"]["settings"]["batch_size"])
            assert found == approx((length, 4)), (collator, kind)
