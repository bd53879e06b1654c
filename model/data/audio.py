"""Recordings, brought to a model's rate, channels and length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from tritree.model.errors import TritreeError
from tritree.model.formats import Ints
from tritree.model.inputs import MAX_FRAME_VALUES, Signal

_RESAMPLER_TAIL = 1024  # Samples read past the frame, so that its end is filtered like the rest.
_PIECE = 1 << 18


def read_clip(path: Path, input: Signal) -> Ints:
    """One frame: the start of the recording, with zeros after it if it is short."""
    with _opened(path) as file:
        wanted = ceil((input.frame_samples + _RESAMPLER_TAIL) * file.samplerate / input.rate)
        return fit_frame(_read(path, file, input, wanted), input)


def read_recording(path: Path, input: Signal) -> Ints:
    """The whole recording, shaped ``(samples, channels)``."""
    with _opened(path) as file:
        return _read(path, file, input, -1)


def read_pieces(path: Path, input: Signal) -> Iterator[Ints]:
    """The whole recording, a few seconds at a time, so that any length fits in memory."""
    with _opened(path) as file:
        resampler = soxr.ResampleStream(file.samplerate, input.rate, input.channels)
        while True:
            samples = _mix(path, file.read(_PIECE, dtype="float32", always_2d=True), input)
            ended = len(samples) < _PIECE
            if file.samplerate != input.rate:
                samples = resampler.resample_chunk(samples, last=ended)
            yield quantize(path, samples, input)
            if ended:
                return


def duration(path: Path) -> float:
    """In seconds."""
    with _opened(path) as file:
        return float(file.frames / file.samplerate)


def native_signal(path: Path) -> Signal:
    """The recording's own rate, length and channels."""
    with _opened(path) as file:
        if not 0 < file.frames * file.channels <= MAX_FRAME_VALUES:
            raise TritreeError(f"{path}: must hold from 1 to {MAX_FRAME_VALUES:,} samples")
        return Signal(file.samplerate, file.frames, file.channels)


def fit_frame(samples: Ints, input: Signal) -> Ints:
    """Cut ``(samples, channels)`` to one frame, or pad its end with zeros."""
    samples = samples[: input.frame_samples]
    return np.pad(samples, ((0, input.frame_samples - len(samples)), (0, 0)))


def quantize(source: object, samples: NDArray[Any], input: Signal) -> Ints:
    """Scale real samples to 16 bits, clipping any that do not fit."""
    if not np.isfinite(samples).all():
        raise TritreeError(f"{source}: some samples are NaN or infinite")
    return np.asarray(np.clip(np.rint(samples * input.scale), -32768, 32767), dtype=np.int16)


def typical_signal(paths: Sequence[Path]) -> Signal:
    """One channel at the commonest rate, with a frame that holds 99% of the recordings whole."""
    rates, seconds = Counter[int](), []
    for path in paths:
        with _opened(path) as file:
            rates[file.samplerate] += 1
            seconds.append(file.frames / file.samplerate)
    rate = rates.most_common(1)[0][0]
    length = round(float(np.quantile(seconds, 0.99, method="higher")) * rate)
    return Signal(rate, min(max(length, 1), MAX_FRAME_VALUES))


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise TritreeError(f"{path}: not a readable recording ({error.error_string})") from error


def _read(path: Path, file: soundfile.SoundFile, input: Signal, count: int) -> Ints:
    samples = file.read(count, dtype="float32", always_2d=True)
    if not len(samples):
        raise TritreeError(f"{path}: the recording is empty")
    samples = _mix(path, samples, input)
    if file.samplerate != input.rate:
        samples = soxr.resample(samples, file.samplerate, input.rate)
    return quantize(path, samples, input)


def _mix(path: Path, samples: NDArray[Any], input: Signal) -> NDArray[Any]:
    if input.channels == 1:
        return np.asarray(samples.mean(axis=1, keepdims=True))
    if (found := samples.shape[1]) != input.channels:
        raise TritreeError(f"{path}: has {found} channels; the model takes {input.channels}")
    return samples
