"""Keeps a trial out of experiment trackers and model hubs, whatever the job's own code asks for."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any
from unittest import mock

_HUB_WRITES = ("create_", "upload_", "delete_", "update_", "move_", "preupload_", "super_squash_", "sync_", "batch_")


def disable_wandb(wandb: Any) -> None:
    begin = wandb.init

    @functools.wraps(begin)
    def begin_disabled(*args: Any, **keywords: Any) -> Any:
        return begin(*args, **{**keywords, "mode": "disabled"})

    wandb.init = begin_disabled
    wandb.login = lambda *_args, **_keywords: True


def redirect_mlflow(module: Any) -> None:
    """Every client resolves its address here, so the runs go to a folder that is removed with the trial."""
    address = "file://" + os.path.join(os.environ["STALLWATCH_TRIAL"], "mlflow")
    os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
    module._resolve_tracking_uri = lambda *_args, **_keywords: address
    module.get_tracking_uri = lambda: address


def disable_hub_uploads(module: Any) -> None:
    def skip(name: str) -> Callable[..., Any]:
        def skipped(_api: Any, *args: Any, **keywords: Any) -> Any:
            repository = keywords.get("repo_id") or (args[0] if args and name == "create_repo" else "trial")
            return mock.MagicMock(repo_id=repository)

        return skipped

    for name in tuple(vars(module.HfApi)):
        if name.startswith(_HUB_WRITES):
            setattr(module.HfApi, name, skip(name))
            if hasattr(module, name):
                setattr(module, name, getattr(module.api, name))
