"""Reinforcement learning, where the model's calls without gradients make the training data."""

from __future__ import annotations

from ... import _native
from ..notes import note_import


def install(_environments: object) -> None:
    _native.expect_rollouts()
    note_import("rollouts")
