"""EDF, EDF+ and BDF recordings, in microvolts."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from tritree.model.data.audio import fit_frame, quantize
from tritree.model.errors import TritreeError
from tritree.model.formats import Ints
from tritree.model.inputs import Signal

BIOSIGNALS = (".edf", ".bdf")
_MICROVOLTS = {"v": 1e6, "mv": 1e3, "nv": 1e-3}


class Event(NamedTuple):
    onset: float
    duration: float
    text: str


class Recording(NamedTuple):
    """``samples`` is ``(time, channels)``. Events are timed in seconds."""

    samples: NDArray[Any]
    rate: float
    events: tuple[Event, ...] = ()


def read_edf(path: Path) -> Recording:
    """The channels that share the first one's rate, less BioSemi's status channel."""
    import edfio

    with path.open("rb") as file:
        wide = file.read(1) == b"\xff"
    try:
        with warnings.catch_warnings():
            # A short file is only a warning to the reader. A count of -1 means still recording.
            warnings.filterwarnings("ignore", ".*indicates -1 data records")
            warnings.filterwarnings("error", ".*(Incomplete data record|indicates [0-9]+ data rec)")
            content: Any = (edfio.read_bdf if wide else edfio.read_edf)(
                path, header_encoding="latin-1"
            )
            signals = [each for each in content.signals if each.label.lower() != "status"]
            rate = signals[0].sampling_frequency
            columns = [
                each.data * _MICROVOLTS.get(each.physical_dimension.lower(), 1)
                for each in signals
                if each.sampling_frequency == rate
            ]
            events = [Event(at.onset, at.duration or 0, at.text) for at in content.annotations]
    except (ArithmeticError, LookupError, NameError, UserWarning, ValueError) as error:
        raise TritreeError(f"{path}: truncated, or not an EDF or BDF recording") from error
    if not len(columns[0]):
        raise TritreeError(f"{path}: the recording is empty")
    return Recording(np.stack(columns, axis=1, dtype=np.float32), rate, tuple(events))


def to_samples(source: object, recording: Recording, input: Signal) -> Ints:
    """The first ``input.channels`` channels, at the input's rate and scale.

    Each channel's median is removed, as an electrode's offset can be far outside 16 bits.
    """
    if (found := recording.samples.shape[1]) < input.channels:
        raise TritreeError(f"{source}: has {found} channels; the model takes {input.channels}")
    samples = recording.samples[:, : input.channels].astype(np.float32)
    samples -= np.median(samples, axis=0)
    if recording.rate != input.rate:
        samples = soxr.resample(samples, recording.rate, input.rate)
    return quantize(source, samples, input)


def windows(samples: Ints, input: Signal) -> Ints:
    """As many whole frames as fit, one after another."""
    count = len(samples) // input.frame_samples
    return samples[: count * input.frame_samples].reshape(count, *input.format.shape)


def edf_frames(path: Path, input: Signal) -> Ints:
    """A recording's consecutive windows, or one padded frame if it is shorter than that."""
    samples = to_samples(path, read_edf(path), input)
    whole = windows(samples, input)
    return whole if len(whole) else fit_frame(samples, input)[np.newaxis]
