"""The part of `stallwatch tune` inside the job. It times steps and checks results, and src/tuning decides what to try."""

from __future__ import annotations

import os

from .. import settings

_QUIET_TRACKERS = {
    "WANDB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
}


def start() -> None:
    os.environ.update(_QUIET_TRACKERS)
    settings.install_with("torch", __name__ + ".torch_loop")
    settings.install_with(settings.ONNX_SESSIONS, __name__ + ".onnx_loop")
    for library, function in (
        ("wandb", "disable_wandb"),
        ("mlflow.tracking._tracking_service.utils", "redirect_mlflow"),
        ("huggingface_hub.hf_api", "disable_hub_uploads"),
    ):
        settings.install_with(library, __name__ + ".uploads", function)
