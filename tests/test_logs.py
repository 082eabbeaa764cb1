"""Other tools' logs as runs, and the metrics of any run as CSV."""

import csv
import io
import itertools
import json
import math
import random
import signal
import subprocess

import pytest
from support import SAMPLES, eventually, needs_samples
from torch.utils.tensorboard import SummaryWriter

ROWS = [["epoch", "step", "train_loss", "val_loss", "lr-Adam"]] + [
    [str(step // 500), str(step), str(1234.5 / (1 + step)), "" if step % 500 else str(2 / (1 + step)), "1e-05"]
    for step in range(0, 2001, 250)
]


def table(rows=ROWS, separator=",", end="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return text.getvalue()


def save(sw, text, name="metrics.csv"):
    path = sw.folder / "logs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def imported(sw, *paths):
    done = sw("import", *paths)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return sw.report()


def points(sw, *run):
    found = {}
    for row in csv.DictReader(io.StringIO(sw("export", *run, "--to", "csv").stdout)):
        found.setdefault(row["name"], []).append((int(row["step"]), float(row["value"])))
    return found


# For each metric: its count, first and last value, and last step.
FACTS = {
    "trainer-state/whisper-tiny": {
        "loss": (2000, 2.936, 0.8333, 100000),
        "eval_loss": (100, 1.1868912, 0.5127805, 100000),
    },
    "trainer-state/llama2-qlora": {"loss": (1742, 1.7484, 1.3703, 8710), "train_loss": (1, 1.3936968, 1.3936968, 8712)},
    "trainer-state/lora-2025": {"loss": (48, 2.0905, 0.0707, 240), "grad_norm": (48, 1.9506488, 0.7277708, 240)},
    "csv-log/lightning-2022": {
        "loss": (234, 0.6941856, 0.4605286, 11699),
        "eval_loss": (25, 0.4812189, 0.3155607, 11249),
    },
    "csv-log/lightning-2026": {
        "loss": (5, 0.1177982, 0.1321503, 319),
        "eval_loss": (5, None, 0.2297884, 319),
        "test_loss": (1, None, None, 320),
    },
    "csv-log/ultralytics-v8": {
        "train/box_loss": (100, 1.2305, 0.6545, 100),
        "metrics/mAP50(B)": (100, 0.12986, 0.57612, 100),
    },
    "csv-log/keras": {
        "loss": (20, 0.5132619, 0.093088, 19),
        "eval_loss": (20, 0.5621262, 0.1436635, 19),
        "lr": (20, 1e-4, None, 19),
    },
    "jsonl-log/llama2-qlora-trainer_log.jsonl": {"loss": (1742, 1.7484, 1.3703, 8710)},
    "jsonl-log/lora-2025-trainer_log.jsonl": {"loss": (48, 2.0905, 0.0707, 240), "lr": (48, 5e-4, 5e-4, 240)},
    "jsonl-log/repvit-imagenet.txt": {
        "loss": (300, 6.9826499, 2.3050328, 299),
        "eval_loss": (300, 6.9349835, None, 299),
    },
    "jsonl-log/mmseg-ade20k.json": {
        "loss": (800, 2.6497, 0.33594, 40000),
        "val/mIoU": (10, 0.2859, 0.406, 40000),
        "val/IoU.bed": (10, None, None, 40000),
    },
    "tfevents/tf2": {"loss": (10, 0.2048, 0.03606665, 9), "accuracy": (10, 0.9404, 0.98963, 9)},
    "tfevents/lightning": {
        "loss": (45, 0.6941856, 0.3451583, 2249),
        "eval_loss": (5, None, 0.3916645, 2249),
        "epoch": (45, 0, None, 2249),
    },
    "tfevents/duplicate-steps": {
        "dup_steps/foo": (200, 1.496257, 1.54785, 199),
        "dup_steps/bar": (200, None, None, 199),
    },
    "nvidia-smi/no-header.csv": {"gpu0/utilization.gpu": (1923, 0, None, 1922)},
    "nvidia-smi/repeated-header.csv": {"gpu0/utilization.gpu": (40, 85, None, 39)},
}


@needs_samples
@pytest.mark.parametrize("sample", FACTS)
def test_real_logs_give_their_facts(sw, sample):
    metrics = imported(sw, SAMPLES / sample)["metrics"]
    for name, facts in FACTS[sample].items():
        for key, fact in zip(("count", "first", "last", "last_step"), facts, strict=True):
            assert fact is None or metrics[name][key] == pytest.approx(fact, rel=2e-4, abs=0), (name, key)
        assert (metrics[name]["count"], metrics[name]["last_step"]) == (facts[0], facts[3])
    assert {name: len(each) for name, each in points(sw).items()} == {
        name: each["count"] for name, each in metrics.items()
    }


@needs_samples
def test_real_logs_give_their_times_and_what_they_lack_is_unknown(sw):
    report = imported(sw, SAMPLES / "trainer-state/whisper-tiny/trainer_state.json")
    assert (report["run"]["name"], report["run"]["wall_s"]) == ("whisper-tiny", pytest.approx(623384.3788))
    assert (report["training"]["steps"], report["training"]["total_steps"]) == (100000, 100000)
    assert imported(sw, SAMPLES / "jsonl-log/llama2-qlora-trainer_log.jsonl")["run"]["wall_s"] == 371992
    assert imported(sw, SAMPLES / "csv-log/keras", "--price", "2")["run"]["wall_s"] is None
    assert sw.report()["cost"] is None
    assert "hp_metric" not in imported(sw, SAMPLES / "tfevents/lightning")["metrics"]
    refused = sw("import", SAMPLES / "tfevents/lfs-pointer")
    assert refused.returncode == 2
    assert "ficino.1546868.0 is only a Git LFS pointer" in refused.stderr


@needs_samples
@pytest.mark.parametrize(
    ("sample", "facts"),
    [
        ("no-header", {"utilization_pct": 1.4306, "peak_vram_mib": 20137, "power_w": 16.5209, "uuid": None}),
        ("repeated-header", {"utilization_pct": 94.8, "peak_vram_mib": None}),
        (
            "h200-mig-all-fields",
            {
                "utilization_pct": None,
                "peak_vram_mib": 16959,
                "total_vram_mib": 143771,
                "power_w": 295.01,
                "name": "NVIDIA H200",
            },
        ),
        (
            "windows-rtx2080-all-fields",
            {"utilization_pct": 7, "peak_vram_mib": 1366, "total_vram_mib": 8192, "power_w": 97.99},
        ),
    ],
)
def test_real_gpu_logs_give_their_facts(sw, sample, facts):
    report = imported(sw, SAMPLES / "nvidia-smi" / f"{sample}.csv")
    (gpu,) = report["gpus"]
    assert {key: round(gpu[key], 4) if isinstance(gpu[key], float) else gpu[key] for key in facts} == facts
    assert report["training"] is None
    assert report["verdict"]["cause"] == ("device" if sample == "repeated-header" else "unknown")


def commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


SPELLINGS = {
    "semicolons and decimal commas": table(commas(ROWS), ";"),
    "quoted decimal commas": table(commas(ROWS)),
    "tabs": table(separator="\t"),
    "capitals": table().upper(),
    "byte-order mark": "\ufeff" + table(end="\r\n"),
    "old line ends": table(end="\r"),
    "empty rows": table([row for each in ROWS for row in ([], [""] * 5, each)]),
    "title": "Loss, by step\nsep=,\n\n" + table(),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "no last line end": table().rstrip(),
    "header again": table(ROWS[:4] + ROWS[:1] + ROWS[4:]),
    "index and empty column": table([[str(at - 1) if at else "", *row, ""] for at, row in enumerate(ROWS)]),
    "thousands": table(separator=";").replace("1234.5", "1,234.5").replace(";2000;", ";2,000;"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_saved_another_way_reads_the_same(sw, spelling):
    report = imported(sw, save(sw, SPELLINGS[spelling]))
    assert report.unseen == ""
    found = points(sw)
    assert set(found) == {"epoch", "loss", "eval_loss", "lr"}
    assert found["loss"] == [(int(row[1]), float(row[2])) for row in ROWS[1:]]
    assert [step for step, _ in found["eval_loss"]] == [0, 500, 1000, 1500, 2000]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,text\n1,hello\n", "metrics.csv has no step, epoch or loss column (found: id, text)"),
        ('{"text": "hello", "label": 1}\n' * 2000, "metrics.csv has no step, epoch or loss field"),
        ('[{"text": "hello", "label": 1}]', "metrics.csv has no step, epoch or loss field"),
        ('{\n"loss": [3, 2]\n}', "needs one object per line"),
        ("step\tloss\n1\t1,234\n", "ambiguous number '1,234'"),
        (table().encode("utf-16"), "metrics.csv is UTF-16"),
        (random.Random(0).randbytes(5000), "metrics.csv is a binary file"),
        ("", "metrics.csv is empty"),
        ("step;loss\r\n", "has a header but no rows"),
        ("timestamp, utilization.gpu [%]\n", "has no rows"),
        ("2026/01/31 10:00:00.000, 45, 1200\n" * 3, "has no header; add a first line"),
        ("45, 1200\n" * 3, "--query-gpu"),
        ("step,loss\nfirst,1\nsecond,2\n", "invalid step or epoch: 2"),
    ],
    ids=itertools.count(),
)
def test_what_is_no_log_is_refused_by_name_and_leaves_no_run(sw, content, words):
    done = sw("import", save(sw, content))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert json.loads(sw("ls", "--json").stdout) == []


@pytest.mark.parametrize(
    ("text", "losses"),
    [
        ("step,loss\n1,5\n2,4\n3,3\n2,9\n", [(1, 5), (2, 9)]),
        ("epoch,iter,loss\n1,1,5\n1,2,4\n2,1,3\n2,2,2\n", [(1, 5), (2, 4), (3, 3), (4, 2)]),
        ("epoch,loss\n" + "".join(f"{at // 5},{at}\n" for at in range(10)), [(at, at) for at in range(10)]),
        ("epoch,loss\n0,5\n1,4\n1,3\n2,2\n", [(0, 5), (1, 3), (2, 2)]),
        ("loss\n3\n2\n", [(0, 3), (1, 2)]),
        ("step,loss,time,mAP\n50,2,1,\n1,,1,0.2\n100,1,1,\n2,,1,0.3\n", [(50, 2), (100, 1)]),
        ("epoch,iter,loss\n1,100,9\n2,100,8\n3,100,7\n", [(100, 9), (200, 8), (300, 7)]),
        ("epoch,iter,loss\n0,1,9\n1,1,8\n2,1,7\n1,1,6\n", [(1, 9), (2, 6)]),
        ("step,rank,loss\n1,1,6\n2,1,7\n2,0,4\n3,0,3\n", [(2, 4), (3, 3)]),
        ("step,rank,loss\n1,0,5\n1,1,6\n2,0,4\n3,0,3\n2,1,7\n", [(1, 5), (2, 4), (3, 3)]),
        (
            'step,loss,note\n1,3,ok\n2,2,"oops\n3,tensor(0.5),ok\nx,epoch,y\n4,1,ok\n',
            [(1, 3), (2, 2), (3, 0.5), (4, 1)],
        ),
        ('step,lr,loss\n1,0.001,"0,25"\n', [(1, 0.25)]),
        ('Starting\n{"epochs": 9, "batch": 32}\n{"epoch": 0, "loss": 2}\n{"epoch": 1, "loss": 1}\n', [(0, 2), (1, 1)]),
        ("step,loss,lr\n1,5,1\n2,0.1", [(1, 5)]),
        ('{"step": 1, "train": {"loss": 5, "all": [1]}}\n{"step": 2, "train": {"lo', [(1, 5)]),
        ('{"log_history": [{"step": 1, "loss": 5}, {"step": 2, "lo', [(1, 5)]),
        ('[{"step": 1, "loss": 5, "all": [{"loss": 9}]}, 7, {"step": 2, "loss": 4}]', [(1, 5), (2, 4)]),
        (json.dumps([{"epoch": at / 2, "loss": at} for at in range(3)], indent=1), [(0, 0), (1, 1), (2, 2)]),
        ("total timesteps,loss\n64,5\n128,4\n", [(64, 5), (128, 4)]),
        ("misc/total_timesteps,timing/step,loss\n64,1,5\n128,1,4\n", [(64, 5), (128, 4)]),
        ("epoch,iter/s,loss\n1,30,5\n2,29,4\n", [(1, 5), (2, 4)]),
        ("Total Steps,loss\n64,5\n128,4\n", [(64, 5), (128, 4)]),
        ("episode,step,loss\n1,64,5\n1,128,4\n", [(64, 5), (128, 4)]),
        ("epoch,iter,loss\n1,[1/2],5\n1,[2/2],4\n2,[1/2],3\n", [(1, 5), (2, 4), (3, 3)]),
        ("run,step,loss\na,1,5\na,2,4\nTotal,3,9\n", [(1, 5), (2, 4)]),
        ("note,loss\n,5\nbest,4\nAVERAGE:,4.5\n", [(0, 5), (1, 4)]),
        ("step,loss\n1,5\n2,4\n,9\n", [(1, 5), (2, 4)]),
        ("reduction,step,loss\nmean,1,5\nsum,2,4\n", [(1, 5), (2, 4)]),
        ("name,step,value\nloss,1,5\ntotal,1,0\nloss,2,4\n", [(1, 5), (2, 4)]),
    ],
    ids=itertools.count(),
)
def test_steps_are_found_and_a_restart_replaces_them(sw, text, losses):
    imported(sw, save(sw, text))
    assert points(sw)["loss"] == losses


@pytest.mark.parametrize(
    ("name", "spelling"), [("global_step/max_steps", "{}/30"), ("Step", "{} of 30"), ("iter", "[ {} / 30]")]
)
def test_a_step_written_with_its_total_gives_both(sw, name, spelling):
    rows = [{name: spelling.format(step), "epoch": step / 30, "loss": 1 / step} for step in (1, 10, 20)]
    rows = [row | {"elapsed_time": f"{at}h 1m 5s"} for at, row in enumerate(rows)]
    rows.append({"global_step": 20, "log_history": [{"step": 1, "loss": 1}]})
    report = imported(sw, save(sw, "".join(json.dumps(row) + "\n" for row in rows), "logging.jsonl"))
    assert points(sw)["loss"] == [(1, 1), (10, 0.1), (20, 0.05)]
    assert (report["training"]["steps"], report["training"]["total_steps"], report["run"]["wall_s"]) == (20, 30, 7265)


def test_a_counter_that_restarts_each_epoch_gives_no_total(sw):
    report = imported(sw, save(sw, "epoch,iter,loss\n1,1/2,5\n1,2/2,4\n2,1/2,3\n"))
    assert (report["training"]["steps"], report["training"]["total_steps"]) == (3, None)


def test_a_log_that_cannot_be_read_is_named_with_its_cause_and_other_files_are_not(sw):
    save(sw, "step,loss\n", "eval.csv")
    save(sw, b"\1" * 100, "events.out.tfevents.1.host")
    save(sw, '{"log_history": [{"st', "trainer_state.json")
    save(sw, '{"hidden_size": 8}', "config.json")
    save(sw, "hello\nworld\n", "vocab.txt")
    refused = sw("import", "logs")
    assert refused.returncode == 2
    save(sw, table())
    done = sw("import", "logs")
    for told in (refused.stderr, done.stderr, sw.report().unseen):
        told = " ".join(told.split())
        assert "eval.csv has a header but no rows" in told
        assert "tfevents.1.host is not a valid TensorBoard event file" in told
        assert "trainer_state.json " in told
        assert "config.json" not in told
        assert "vocab.txt" not in told


def trainer_rows(loss, **others):
    """Returns a row for every tenth step up to 200. Each metric is a function of the step."""
    metrics = {"loss": loss, **others}
    return [{"step": step} | {name: at(step) for name, at in metrics.items() if at} for step in range(10, 201, 10)]


def until(step, then):
    return lambda at: 2.0 if at < step else then


STEADY = until(1000, None)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (trainer_rows(until(80, 0), grad_norm=until(70, math.nan)), "grad_norm has been NaN since step 70"),
        (trainer_rows(until(200, 0), grad_norm=until(190, "nan")), "grad_norm has been NaN since step 190"),
        (trainer_rows(STEADY, total_grad_norm=until(100, math.inf)), "grad_norm has been infinite since step 100"),
        (trainer_rows(until(80, 0), eval_loss=until(100, math.nan)), "eval_loss has been NaN since step 100"),
        (trainer_rows(None, box_loss=STEADY, total_loss=until(200, math.nan)), "the loss has been NaN since step 200"),
        (trainer_rows(None, **{"Losses/Total": until(100, 9000)}), "the loss rose"),
        (trainer_rows(None, box_loss=STEADY, cls_loss=until(150, math.nan)), "cls_loss has been NaN since step 150"),
        (trainer_rows(STEADY, grad_norm=until(200, math.inf)), None),
        (trainer_rows(STEADY, grad_norm=lambda step: math.nan if step % 40 == 0 else 1), None),
        (trainer_rows(until(80, 0), grad_norm=STEADY), None),
        (trainer_rows(STEADY, eval_loss=until(100, math.nan), aux_loss=until(100, math.nan)), None),
        (trainer_rows(None, box_loss=STEADY, mask_loss=until(200, math.nan), val_box_loss=until(0, math.nan)), None),
    ],
    ids=itertools.count(),
)
def test_divergence_is_found_under_other_names_and_an_overflow_is_not_it(sw, rows, words):
    verdict = imported(sw, save(sw, json.dumps({"log_history": rows}), "trainer_state.json"))["verdict"]
    assert verdict["cause"] == ("divergence" if words else "unknown")
    assert (words or "") in verdict["summary"]


def test_a_total_is_the_loss_only_if_nothing_is_called_that(sw):
    metrics = imported(sw, save(sw, "step,avg_loss,total_loss,val/total_loss\n1,1,2,3\n"))["metrics"]
    assert {name: each["last"] for name, each in metrics.items()} == {"avg_loss": 1, "loss": 2, "eval_loss": 3}
    assert set(imported(sw, save(sw, "step,loss,total_loss\n1,1,2\n"))["metrics"]) == {"loss", "total_loss"}


def test_nan_is_kept_and_is_the_verdict(sw):
    lines = [json.dumps({"step": step, "loss": 1 / step if step < 8 else math.nan}) for step in range(1, 11)]
    report = imported(sw, save(sw, "\n".join(lines), "log.jsonl"))
    assert (report["metrics"]["loss"]["nonfinite"], report["verdict"]["cause"]) == (3, "divergence")
    assert "since step 8" in report["verdict"]["summary"]


@pytest.mark.parametrize(
    "stamp",
    [
        "2026/01/31 10:00:0{}.000",
        "2026-01-31T10:00:0{}Z",
        "31.01.2026 10:00:0{}",
        "1/31/2026 10:00:0{} AM",
        "Sat Jan 31 10:00:0{} UTC 2026",
        "177000000{}",
        "177000000{}250",
        "177000000{}000000000",
        "{}.0",
    ],
)
def test_each_gpu_of_a_log_is_its_own(sw, stamp):
    rows = [f"{stamp.format(2 * at)}, {gpu}, {10 * at + 50 * gpu} %, 100 MiB" for at in range(3) for gpu in range(2)]
    report = imported(sw, save(sw, "timestamp, index, utilization.gpu [%], memory.used [MiB]\n" + "\n".join(rows)))
    assert report.unseen == ""
    assert [gpu["utilization_pct"] for gpu in report["gpus"]] == [10, 60]
    assert report["run"]["wall_s"] == 4


@pytest.mark.parametrize(
    "text",
    [
        "time,utilization_gpu\n1770000000,10\n1770000030,20\nAverage,99\n",
        "1770000000, 10 %, 100 MiB\n1770000030, 20 %, 100 MiB\n",
        "2026/01/31 10:00:00.000, 10 %\n2026/01/31 10:00:30.000, 20 %\n",
    ],
    ids=itertools.count(),
)
def test_a_gpu_log_written_by_a_script_has_its_samples_and_times(sw, text):
    assert imported(sw, save(sw, text))["run"]["wall_s"] == 30
    assert points(sw)["gpu0/utilization.gpu"] == [(0, 10), (1, 20)]


def write_events(folder, steps, tag="epoch_loss", scale=1, **options):
    with SummaryWriter(folder, **options) as writer:
        for step in steps:
            writer.add_scalar(tag, scale * step, step, new_style=step % 2 == 0)
        writer.add_text("note", "no scalar")


def test_a_folder_is_searched_and_its_logs_do_not_mix(sw):
    write_events(sw.folder / "logs/train", range(10))
    write_events(sw.folder / "logs/train", range(6, 8), scale=2, purge_step=5)
    write_events(sw.folder / "logs/validation", [3], scale=10)
    for step in (900, 1000):
        save(sw, json.dumps({"log_history": [{"step": 1, "wer": step}]}), f"checkpoint-{step}/trainer_state.json")
    save(sw, '{"hidden_size": 8}', "config.json")
    save(sw, "id,label\n1,0\n", "data.csv")
    imported(sw, "logs")
    assert points(sw) == {
        "loss": [(0, 0), (1, 1), (2, 2), (3, 3), (4, 4), (6, 12), (7, 14)],
        "eval_loss": [(3, 30)],
        "wer": [(1, 1000)],
    }


def test_a_trainer_that_resumed_is_one_log_and_its_steps_are_the_runs(sw):
    write_events(sw.folder / "logs/runs/Nov30_host", range(1, 7), "train/loss")
    write_events(sw.folder / "logs/runs/Dec01_host", range(5, 8), "train/loss", 2)
    save(sw, '{"step": 64, "loss": 0}', "checkpoint-4/args.json")
    save(sw, "step,reward\n" + "".join(f"{step},1\n" for step in range(500)), "data.csv")
    assert imported(sw, "logs")["training"]["steps"] == 7
    assert points(sw)["loss"] == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 10), (6, 12), (7, 14)]


def test_damage_anywhere_never_crashes_an_import_and_a_check_catches_it(sw):
    write_events(sw.folder / "events", range(50))
    events = next((sw.folder / "events").iterdir()).read_bytes()
    state = json.dumps(
        {"max_steps": 9, "log_history": [{"step": 1, "epoch": 0.5, "loss": 2, "timestamp": "2026-01-31 10:00"}] * 9}
    )
    gpus = "timestamp, utilization.gpu [%]\n" + "2026/01/31 10:00:00.123, 5 %\n" * 9
    draw = random.Random(7)
    for content in (events, table().encode(), state.encode(), gpus.encode()):
        for _ in range(25):
            damaged = bytearray(content)
            for _ in range(3):
                at = draw.randrange(30, len(damaged))
                damaged[at : at + 1] = draw.choice([b"9" * 20, b"", b"-", b"e999", b'"', b"\xff", b"\n", b"[", b"{"])
            done = sw("import", save(sw, bytes(damaged)))
            assert done.returncode in (0, 2), done.stderr
            if content is events:
                assert 40 < len(kept := points(sw)["loss"]) <= 50
                assert all(step == value for step, value in kept)


def test_following_waits_for_whole_lines_and_takes_restarts_and_new_files(sw):
    log = save(sw, "")
    follower = subprocess.Popen(
        [sw.command, "import", "--follow", "--total-steps", "100", log.parent], env=sw.env, stderr=subprocess.PIPE
    )

    def after(text, losses, mode="a"):
        with log.open(mode) as file:
            file.write(text)
        eventually(lambda: points(sw).get("loss") == losses)

    try:
        assert b"waiting for a log" in follower.stderr.readline()
        after("step,loss\n1,5\n2,0.4", [(1, 5)])
        assert (sw.report()["run"]["state"], sw.report()["training"]["eta_s"]) == ("running", None)
        after("5\n", [(1, 5), (2, 0.45)])
        after("3,3\n", [(1, 5), (2, 0.45), (3, 3)])
        assert sw.report_once(lambda report: report["training"]["steps"] == 3)["training"]["eta_s"] > 0
        after("2,7\n", [(1, 5), (2, 7)])
        assert sw.report()["metrics"]["loss"]["count"] == 2
        after("acc,step,loss\n,1,5\n,2,7\n1,4,1\n", [(1, 5), (2, 7), (4, 1)], "w")
        write_events(log.parent / "board", [1], "speed")
        eventually(lambda: "speed" in points(sw))
    finally:
        follower.send_signal(signal.SIGINT)
        follower.communicate()
    assert (follower.returncode, sw.report()["run"]["state"]) == (0, "finished")


def test_export_gives_the_metrics_back_whole_and_a_formula_stays_text(sw):
    names = ["=HYPERLINK(1)", "+a", "-b", "@c", "'d", 'with, "quotes"']
    values = [0.1 + 0.2, -1e-300, math.inf, 3.0]
    sw.record(f"""
        import stallwatch
        from math import inf
        for step, value in enumerate({values}):
            stallwatch.log(**dict.fromkeys({names}, value), step=step)
    """)
    expected = {("'" if name[0] != "w" else "") + name: list(enumerate(values)) for name in names}
    assert points(sw) == expected
    assert sw("export", "--to", "csv", "-o", "all.csv").returncode == 0
    assert set(imported(sw, "all.csv")["metrics"]) == set(names)
    assert points(sw) == expected


def test_a_step_that_is_logged_again_as_an_epoch_ends_does_not_restart_the_count(sw):
    imported(sw, save(sw, "epoch,step,loss\n0,99,3\n0,100,2\n1,100,2\n1,101,1\n"))
    assert [step for step, _ in points(sw)["loss"]] == [99, 100, 101]


def test_the_elapsed_time_of_a_resumed_log_adds_up(sw):
    report = imported(sw, save(sw, "step,loss,elapsed\n1,4,0\n2,3,3600\n3,2,10\n4,1,1800\n"))
    assert report["run"]["wall_s"] == pytest.approx(5400)


def test_a_list_in_one_cell_and_a_loras_rank_leave_the_loss_as_it_is(sw):
    imported(sw, save(sw, 'step,gpus,rank,loss\n1,"0,1",8,2.345\n2,"0,1",8,0.987\n'))
    assert points(sw)["loss"] == [(1, 2.345), (2, 0.987)]


def test_a_loss_that_turns_to_null_is_remarked_on(sw):
    rows = (json.dumps({"step": step, "lr": 0.1, "loss": 1 if step < 6 else None}) for step in range(10))
    assert "empty loss, which may stand for NaN" in imported(sw, save(sw, "\n".join(rows), "log.jsonl")).unseen


def test_a_no_break_space_before_a_unit_is_a_space(sw):
    rows = "".join(f"2026/01/01 00:00:0{second}.000, 80\u00a0%, 1000\u00a0MiB\n" for second in range(5))
    (gpu,) = imported(sw, save(sw, "timestamp, utilization.gpu [%], memory.used [MiB]\n" + rows))["gpus"]
    assert (gpu["utilization_pct"], gpu["peak_vram_mib"]) == (80, 1000)
