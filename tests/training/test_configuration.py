"""The hooks note how a job is set up, and the errors that end it."""

from support import PYTHON


def test_the_settings_are_read_from_what_the_forward_pass_did(train):
    report = train("""
        import itertools, sys, tracemalloc
        from torch.utils.checkpoint import checkpoint
        class Net(torch.nn.Linear):
            def forward(self, values):
                with torch.autocast("cpu", torch.bfloat16):
                    return checkpoint(super().forward, values, use_reentrant=False).float()
        model = Net(4, 4)
        optimizer = torch.optim.SGD(model.parameters(), fused=True)
        batches = torch.utils.data.DataLoader(torch.ones(60, 4), batch_size=2)
        for batch in itertools.islice(batches, 20, None):
            sys.setprofile(lambda *_: None)
            with torch.autograd.set_detect_anomaly(True):
                model(batch).sum().backward()
            sys.setprofile(None)
            optimizer.step()
    """)
    settings = report["run"]["settings"]
    wanted = {"precision": "bfloat16", "debug_modes": "setprofile", "skipped_batches": 20, "compile": False}
    assert settings.items() >= wanted.items()
    assert [settings[name] for name in ("detect_anomaly", "gradient_checkpointing", "fused_optimizer")] == [True] * 3
    assert settings["loader_line"].endswith("job.py:12")


def test_an_error_is_stored_to_its_end_with_its_cause_and_a_childs(sw):
    source = """\
        import json, multiprocessing
        child = multiprocessing.get_context("fork").Process(target=json.loads, args=("{",))
        child.start()
        child.join()
        try:
            {}["name"]
        except KeyError as error:
            raise RuntimeError("a frame\\n" * 20_000 + "the last line") from error
    """
    sw("run", "--", PYTHON, sw.script(source))
    # Messages from two processes may be stored in either order.
    parent, child = sorted(each["text"] for each in sw.report()["messages"] if each["level"] == "error")
    assert child.startswith("in a child process: JSONDecodeError")
    assert parent.startswith("RuntimeError: a frame")
    assert parent.endswith("the last line (job.py:8)\ncaused by KeyError: name (job.py:6)")
