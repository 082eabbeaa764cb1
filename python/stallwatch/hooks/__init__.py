"""Hooks on the libraries that a job uses, each installed when the job imports that library.

These modules load into every watched process, so they import nothing that the job has not.
"""

from __future__ import annotations

import os
import sys

from .. import _native
from . import debug_modes, imports, messages
from .notes import HOOK, UNSEEN, VERSION, note, say_again
from .patching import at_exit, guard, is_fault
from .training.vocabulary import RANK, RANKS

# Maps each module of the job's to its hooks: the name for --without, our module, and the function to call.
HOOKS = {
    "threading": [
        ("threading", "threads", "install"),
        ("locks", "locks", "install"),
        ("messages", "messages", "install_for_threads"),
        ("settings", "debug_modes", "install_for_threads"),
    ],
    "gevent.threading": [("threading", "threads", "install_for_gevent")],
    "queue": [("queue", "queues", "install")],
    "logging": [("", "queues", "install_for_logging")],
    "asyncio.base_events": [("asyncio", "serving.loops", "install")],
    "asyncio.unix_events": [("asyncio", "serving.loops", "install_for_unix")],
    "asyncio.queues": [("asyncio", "serving.queues", "install")],
    "uvloop": [("asyncio", "serving.loops", "install_for_uvloop")],
    "anyio._backends._asyncio": [("asyncio", "serving.requests", "install_for_anyio")],
    "socketserver": [("socketserver", "serving.sockets", "install")],
    "http.server": [("socketserver", "serving.sockets", "install_for_http")],
    "concurrent.futures._base": [("futures", "futures", "install")],
    "concurrent.futures.thread": [("futures", "futures", "install_for_threads")],
    "concurrent.futures.process": [("futures", "futures", "install_for_processes")],
    "multiprocessing.process": [
        ("multiprocessing", "processes", "install"),
        ("messages", "messages", "install_for_processes"),
    ],
    "multiprocessing.synchronize": [("locks", "locks", "install_for_processes")],
    "multiprocessing.connection": [("multiprocessing", "process_queues", "install_for_connections")],
    "multiprocessing.queues": [
        ("multiprocessing", "process_queues", "install"),
        ("messages", "messages", "install_for_queues"),
    ],
    "multiprocessing.managers": [("multiprocessing", "process_queues", "install_for_managers")],
    "multiprocessing.pool": [("multiprocessing", "pools", "install")],
    "joblib.parallel": [("", "hangs.joblib_tasks", "install"), ("joblib", "maps.joblib", "install")],
    "datasets.arrow_dataset": [("datasets", "maps.datasets", "install")],
    "transformers.generation.utils": [("generation", "generation.requests", "install")],
    "transformers.models.whisper.generation_whisper": [("generation", "generation.requests", "install_for_whisper")],
    "jax": [("jax", "jax.steps", "install"), ("jax", "jax.compiles", "install"), ("jax", "jax.reads", "install")],
    "flax.nnx.transforms.compilation": [("jax", "jax.steps", "install_for_nnx")],
    "keras": [("keras", "training.keras", "install")],
    "onnxruntime.capi.onnxruntime_inference_collection": [
        ("onnxruntime", "onnx_runtime", "install"),
        ("settings", "debug_modes", "install_for_onnx_runtime"),
    ],
    "numpy": [("settings", "configuration", "note_thread_variable")],
    "warnings": [("messages", "messages", "install")],
    "tqdm.std": [("tqdm", "progress_bars", "install")],
    "torch": [
        ("torch", "training.steps", "install"),
        ("torch", "training.steps", "install_for_models"),
        ("torch", "training.steps", "install_for_scalers"),
        ("torch", "training.steps", "install_for_schedulers"),
        ("torch", "training.steps", "install_for_metrics"),
        ("torch", "cuda", "install_for_memory_errors"),
        ("cuda", "cuda", "install"),
        ("", "cuda", "install_for_profilers"),
        ("profile", "profiling.schedule", "install"),
        ("torch", "training.checkpoints", "install"),
        ("torch", "training.cuda_graphs", "install"),
        ("dataloader", "training.loaders", "install"),
        ("distributed", "training.distributed", "install"),
        ("settings", "configuration", "install"),
    ],
    "torch._dynamo": [("", "training.compiling", "install")],  # Every hook needs this one.
    "torch.distributed.checkpoint.state_dict_saver": [("torch", "training.checkpoints", "install_for_distributed")],
    "torch._dynamo.compiled_autograd": [("distributed", "training.distributed", "install_for_compiled_autograd")],
    "torchdata.stateful_dataloader.stateful_dataloader": [("dataloader", "training.loaders", "install_for_torchdata")],
    "deepspeed.runtime.engine": [("torch", "training.deepspeed", "install")],
    "safetensors.torch": [("torch", "training.checkpoints", "install_for_safetensors")],
    "transformers.trainer": [("transformers", "training.hugging_face", "install_for_trainer")],
    "transformers.trainer_utils": [("settings", "debug_modes", "install_for_trainer")],
    "lightning.pytorch.profilers.profiler": [("settings", "debug_modes", "install_for_lightning")],
    "pytorch_lightning.profilers.profiler": [("settings", "debug_modes", "install_for_lightning")],
    "transformers.tokenization_utils_base": [("transformers", "tokenizers", "install")],
    "accelerate.accelerator": [("accelerate", "training.hugging_face", "install_for_accelerate")],
    "lightning.pytorch.trainer.trainer": [("lightning", "training.lightning", "install")],
    "pytorch_lightning.trainer.trainer": [("lightning", "training.lightning", "install")],
    "ultralytics.engine.trainer": [("ultralytics", "training.ultralytics", "install")],
    "torch.utils.tensorboard.writer": [("loggers", "training.loggers", "install_for_tensorboard")],
    "tensorboardX.writer": [("loggers", "training.loggers", "install_for_tensorboard")],
    "wandb.sdk.wandb_run": [("loggers", "training.loggers", "install_for_wandb")],
}
for _protocol in ("h11", "httptools", "zttp", "zttp_h2"):
    HOOKS[f"uvicorn.protocols.http.{_protocol}_impl"] = [("uvicorn", "serving.requests", "install")]
for _environments in ("gymnasium", "gym", "pettingzoo", "dm_env"):
    HOOKS[_environments] = [("rollouts", "training.rollouts", "install")]
for _library in (
    "torch",
    "torchvision",
    "transformers",
    "accelerate",
    "lightning",
    "pytorch_lightning",
    "timm",
    "ultralytics",
    "sentence_transformers",
    "jax",
    "tensorflow",
    "keras",
):
    HOOKS.setdefault(_library, []).insert(0, ("", "versions", "install"))

_without = os.environ.get("STALLWATCH_WITHOUT", "").replace(",", " ").split()
if "torch" in _without:
    _without += [
        "cuda",
        "profile",
        "dataloader",
        "distributed",
        "transformers",
        "generation",
        "accelerate",
        "lightning",
        "ultralytics",
        "settings",
    ]

if "asyncio" in _without:
    _without.append("uvicorn")


def start() -> None:
    _native.watch_environment(os.putenv)  # Captured output must be masked even after the recorder has exited.
    if not _native.recording() or "hooks" in _without:
        return
    began = _native.now()
    _native.describe_functions(sys.version_info.minor, type(start))
    _native.find_gil(round(sys.getswitchinterval() * 1e6))
    _native.set_method_type(type(start.__get__(object())))
    _native.describe_python(sys.version_info.minor, type(start.__code__))
    os.register_at_fork(after_in_child=_native.announce_process)
    introduce()
    if "messages" not in _without:
        messages.watch_the_end()
    if "settings" not in _without:
        at_exit(debug_modes.note_those_on)
    if os.environ.get("STALLWATCH_WATCH_PROGRESS"):
        from .hangs import loops

        loops.install()
        HOOKS["stallwatch"] = [("", "hangs.loops", "install_for_api")]
    _native.add_cost(_native.now() - began)
    imports.watch(HOOKS, _install)


def start_again() -> None:
    """Prepares the hooks for this process's next recording."""
    from . import stages

    stages.current.stage = "main"
    introduce()
    say_again()
    imports.catch_up()
    if steps := sys.modules.get(__name__ + ".training.steps"):
        steps.forget()
    if configuration := sys.modules.get(__name__ + ".configuration"):
        configuration.forget()
    if sessions := sys.modules.get(__name__ + ".onnx_runtime"):
        sessions.forget()


def conclude() -> None:
    if steps := sys.modules.get(__name__ + ".training.steps"):
        guard(steps.finish)()


def introduce() -> None:
    """Describes this process to the recorder."""
    _native.announce_process()
    note(VERSION, "python " + sys.version.split()[0])
    rank, ranks = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and ranks.isdecimal() and int(ranks) > 1:
        _native.fact(RANK, int(rank))
        _native.fact(RANKS, int(ranks))
    _name_program()


def _name_program() -> None:
    script = sys.argv[0] if sys.argv else ""
    given = sys.orig_argv[-len(sys.argv)] if sys.argv else ""  # This is the code after -c, or the module after -m.
    # The own programs of multiprocessing and joblib are not stages. A worker among them is named when it starts.
    if not given.startswith(("from multiprocessing.", "from joblib.", "joblib.")):
        _native.program(
            given if script == "-m" else "python" if script in ("", "-", "-c") else os.path.basename(script)
        )


def _install(name: str) -> None:
    began = _native.now()
    for part, ours, function in HOOKS[name]:
        if part in _without:
            continue
        try:
            getattr(__import__(f"{__name__}.{ours}", fromlist=[function]), function)(sys.modules[name])
            if part:
                note(HOOK, part)
        except Exception as error:
            if not is_fault(error, report=False):
                raise
            note(UNSEEN, f"the {part or ours} hook does not fit {name}: {error!r}")
    _native.add_cost(_native.now() - began)
