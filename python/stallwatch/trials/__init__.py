"""The part of `stallwatch tune` inside the job. It times steps and checks results; src/tuning chooses the trials."""

from __future__ import annotations

from .. import settings


def start() -> None:
    settings.install_with("torch", __name__ + ".torch_loop")
    settings.install_with(settings.ONNX_SESSIONS, __name__ + ".onnx_loop")
    settings.install_with("transformers.generation.utils", __name__ + ".generation_loop")
    for library in ("datasets.arrow_dataset", "joblib.parallel"):
        settings.install_with(library, __name__ + ".map_loop")
    for library, function in (
        ("wandb", "disable_wandb"),
        ("mlflow.tracking._tracking_service.utils", "redirect_mlflow"),
        ("huggingface_hub.hf_api", "disable_hub_uploads"),
    ):
        settings.install_with(library, __name__ + ".uploads", function)
