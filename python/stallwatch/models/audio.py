"""Reads, resamples and writes audio. Files and resampling need `stallwatch[audio]`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import NotFound, WrongInput, import_extra


@dataclass(frozen=True)
class Audio:
    samples: NDArray[Any]  # These are floats from -1 to 1, or PCM. Any channels lie along the shorter axis.
    sample_rate: int

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Audio:
        soundfile = import_extra("soundfile", "audio")
        if not os.path.exists(path):
            raise NotFound(f"{path} does not exist")
        try:
            samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        except (soundfile.SoundFileError, TypeError) as error:
            raise WrongInput("audio", "a WAV, FLAC, Ogg or MP3 file", f"{path} ({error})") from None
        return cls(samples.mean(axis=1), rate)

    def write(self, path: str | os.PathLike[str]) -> None:
        import_extra("soundfile", "audio").write(path, self.samples, self.sample_rate)

    def at_rate(self, sample_rate: int) -> Audio:
        """Returns the audio at that rate, as mono float32."""
        samples = np.asarray(self.samples)
        if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2) or self.sample_rate <= 0:
            given = f"{samples.dtype} {list(samples.shape)} at {self.sample_rate} Hz"
            raise WrongInput("audio", "numbers in one or two dimensions, and their rate", given)
        if samples.dtype.kind != "f":
            samples = samples / 2.0 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
        if samples.ndim == 2:
            samples = samples.mean(axis=int(np.argmin(samples.shape)))
        samples = np.ascontiguousarray(samples, dtype=np.float32)
        if sample_rate != self.sample_rate:
            samples = import_extra("soxr", "audio").resample(samples, self.sample_rate, sample_rate)
        return Audio(samples, sample_rate)
