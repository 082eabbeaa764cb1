"""ONNX models, on the ONNX Runtime that is installed. docs/models.md is the manual."""

from .audio import Audio
from .errors import (
    InferenceFailed,
    ModelError,
    NotAFile,
    NotAModel,
    NotFound,
    NotLoaded,
    ProviderUnavailable,
    TooLarge,
    WrongInput,
)
from .info import Candidate, ModelInfo, Share, TensorInfo
from .model import Model, loaded, providers
from .outputs import Outputs

__all__ = [
    "Audio",
    "Candidate",
    "InferenceFailed",
    "Model",
    "ModelError",
    "ModelInfo",
    "NotAFile",
    "NotAModel",
    "NotFound",
    "NotLoaded",
    "Outputs",
    "ProviderUnavailable",
    "Share",
    "TensorInfo",
    "TooLarge",
    "WrongInput",
    "loaded",
    "providers",
]
