"""Each bad setting is the verdict, with its fix, and the twin with the setting corrected draws no finding."""

import json
import textwrap

import pytest
from support import PYTHON, recorded

LOOP = """
optimizer = sgd(model)
for number, batch in enumerate(batches):
    if number >= first:
        train_on(batch)
"""

DEFAULTS = """
model, first = Model(0.005, 0.005), 0
def train_on(batch):
    step(model, optimizer, batch)
def dense(width, depth):
    return nn.Sequential(nn.Linear(4, width), *[nn.Linear(width, width) for _ in range(depth)], nn.Linear(width, 1))
"""

# The set-up, which sees FAULTY; the cause; the fix's setting; and a part of its code.
SETTINGS = {
    "cProfile": (
        """
        import cProfile
        model, batches = dense(16, 10), loader(700)
        profile = cProfile.Profile()
        if FAULTY:
            profile.enable()
        """,
        ("debug_mode", "cprofile", "cProfile"),
    ),
    "anomaly detection": (
        """
        torch.set_num_threads(1)
        torch.autograd.set_detect_anomaly(FAULTY)
        model, batches = dense(32, 30), loader(200 if FAULTY else 1000)
        """,
        ("debug_mode", "detect_anomaly", "set_detect_anomaly(False)"),
    ),
    "workers on one core": (
        """
        def load(_):
            until = time.thread_time() + 0.004
            while time.thread_time() < until:
                pass
        confine = lambda _: FAULTY and os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        model, batches = Model(0.005, 0.005), loader(200, load, num_workers=2, worker_init_fn=confine)
        """,
        ("affinity", "affinity", "sched_setaffinity"),
    ),
    "a fixed length": (
        """
        mask = (torch.arange(60 if FAULTY else 16) < 15).long()
        batches = DataLoader([{"input_ids": mask, "attention_mask": mask}] * 200, batch_size=4)
        def train_on(batch):
            step(model, optimizer, a_batch())
        """,
        ("padding", "trim_padding", "longest"),
    ),
    "lengths that differ widely": (
        """
        masks = [(torch.arange(64) < (8 if FAULTY and row % 4 else 64)).long() for row in range(200)]
        batches = DataLoader([{"input_ids": mask, "attention_mask": mask} for mask in masks], batch_size=4)
        def train_on(batch):
            step(model, optimizer, a_batch())
        """,
        ("padding", "group_by_length", "batch_sampler"),
    ),
    "a resume that skips": (
        """
        first = 150 if FAULTY else 0
        batches = loader(first + 40, lambda index: time.sleep(0.003 * (index < 4 * first)))
        """,
        ("resume", "data_skip", "Subset(dataset"),
    ),
    "a mean of all the losses so far": (
        """
        import statistics
        model, batches, losses = Model(0.001, 0.001), loader(220), []
        def train_on(batch):
            losses.extend([step(model, optimizer, batch)] * 200)
            statistics.mean(losses if FAULTY else losses[-200:])
        """,
        ("slowdown", "growing_work", ""),
    ),
    "one thread for large matrices": (
        """
        torch.set_num_threads(1 if FAULTY else 2)
        model, batches = dense(1024, 2), [(torch.randn(512, 4), torch.randn(512, 1))] * 25
        """,
        ("idle_cores", "threads", "torch.set_num_threads(2)"),
    ),
    "a function that is compiled anew for each step": (
        """
        batches, layers = loader(12 if FAULTY else 40), model.layers
        def compile_layers():
            torch.compiler.reset()
            model.layers = torch.compile(layers, backend="aot_eager")
        compile_layers()
        def train_on(batch):
            if FAULTY:
                compile_layers()
            step(model, optimizer, batch)
        """,
        ("recompile", "compile", "torch.compile"),
    ),
}


def script_of(name, faulty):
    return f"FAULTY = {faulty}\n{DEFAULTS}{textwrap.dedent(SETTINGS[name][0])}{LOOP}"


@recorded
@pytest.mark.parametrize("name", SETTINGS)
def test_a_bad_setting_is_the_verdict_and_its_fix_is_code(train, name):
    cause, setting, code = SETTINGS[name][1]
    report = train(script_of(name, True))
    assert report["verdict"]["cause"] == cause
    (fix,) = report["fixes"]
    assert fix["setting"] == setting
    assert code in (fix["code"] or "")


@recorded
@pytest.mark.parametrize("name", SETTINGS)
def test_its_corrected_twin_draws_no_such_finding(train, name):
    assert train(script_of(name, False)).causes == []


@recorded
@pytest.mark.parametrize("closes", [False, True])
def test_a_file_left_open_at_each_step_is_why_the_job_failed(train, closes):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        model = Model(0.004, 0.004)
        optimizer = sgd(model)
        for batch in loader(150):
            step(model, optimizer, batch)
            descriptor = os.open("losses", os.O_CREAT)
            if {closes}:
                os.close(descriptor)
    """
    report = train(source, status=0 if closes else 1)
    assert [(each["cause"], each["target"]) for each in report["findings"]] == [("failed", "file descriptors")][closes:]


@recorded
def test_two_lines_that_each_run_once_are_not_told_to_overlap(sw):
    source = """\
        import hashlib, time
        key = hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 4_000_000)
        time.sleep(len(key) / 32)
    """
    assert sw.record(source)["fixes"] == []


@recorded
@pytest.mark.parametrize("size", ["16m", "512m"])
def test_batches_that_overflow_dev_shm_are_why_the_job_failed(sw, size):
    script = sw.script("""
        import time, torch
        frames = torch.utils.data.TensorDataset(torch.ones(1, 2**20).expand(80, -1))
        for batch in torch.utils.data.DataLoader(frames, batch_size=2, num_workers=1, prefetch_factor=8, timeout=5):
            time.sleep(0.02)
    """)
    mounting = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    job = f'mount -t tmpfs -o size={size} none /dev/shm && "$0" run -- "$1" "$2"'
    sw.capture(lambda: sw.bare(*mounting, job, sw.command, PYTHON, script).returncode, size)
    assert (sw.report().verdict == ("out_of_memory", "/dev/shm")) == (size == "16m")


@recorded
def test_rollouts_are_input_and_draw_no_advice_to_evaluate_less(train):
    report = train("""
        import gymnasium
        environment, model = gymnasium.make("CartPole-v1"), Model(0.002, 0.002)
        optimizer = sgd(model)
        for _ in range(12):
            state, _ = environment.reset(seed=0)
            model.eval()
            for _ in range(100):
                with torch.no_grad():
                    action = int(model(torch.from_numpy(state)) > 0)
                state, _, has_fallen, _, _ = environment.step(action)
                if has_fallen:
                    state, _ = environment.reset()
            model.train()
            for _ in range(20):
                step(model, optimizer, a_batch())
    """)
    assert (report["verdict"]["cause"], report["fixes"]) == ("input", [])
    assert "Rollouts" in report["verdict"]["summary"]
    assert report["training"]["phases"]["evaluation"] == 0


@recorded
def test_a_trainer_that_makes_its_own_batches_is_not_given_the_option_that_it_ignores(train):
    report = train("""
        from transformers import Trainer, TrainingArguments
        class Texts(Model):
            def forward(self, input_ids, attention_mask):
                return {"loss": super().forward(a_batch()[0]).sum()}
        def collate(rows):
            mask = torch.arange(32) < torch.tensor([[32], [4], [4], [4]])
            return {"input_ids": mask.long(), "attention_mask": mask.long()}
        class Own(Trainer):
            def get_train_dataloader(self):
                return DataLoader(range(240), batch_size=4, collate_fn=collate)
        options = TrainingArguments("out", num_train_epochs=1, use_cpu=True, save_strategy="no", disable_tqdm=True)
        Own(Texts(0.03, 0.03), options, train_dataset=range(240)).train()
    """)
    fix = report["fixes"][0]
    assert (fix["setting"], fix["basis"]) == ("group_by_length", "untested")
    assert "batch_sampler" in fix["code"]


@recorded
def test_workers_are_not_advised_for_a_small_gain_beside_a_model_on_every_core(sw, train):
    report = train("""
        torch.set_num_threads(2)
        from work import python_work
        model = nn.Sequential(nn.Linear(4, 2048), nn.Linear(2048, 2048), nn.Linear(2048, 1))
        optimizer = torch.optim.Adam(model.parameters())
        step_s = 0
        for batch in loader(200, lambda index: python_work(step_s / 7)):
            began = time.perf_counter()
            step(model, optimizer, batch)
            step_s = time.perf_counter() - began
    """)
    prediction = json.loads(sw("whatif", "num_workers=2", "--json").stdout)
    assert prediction["low"] < 1 < 1.05 < prediction["speedup"] < 1.25
    assert "Risk" in sw("whatif", "num_workers=2").stdout
    assert (report["verdict"]["cause"], report["fixes"]) == ("input", [])
