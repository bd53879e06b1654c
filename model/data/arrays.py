"""NPY and NPZ files, and arrays of real values as frames."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from tritree.model.data.audio import fit_frame, quantize
from tritree.model.data.images import fit_images
from tritree.model.data.tables import scale_rows
from tritree.model.errors import TritreeError
from tritree.model.formats import Ints
from tritree.model.inputs import Image, Input, Signal, Table

FEATURE_NAMES = ("x", "data", "features", "images", "frames", "arr_0")


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of a file by name. Pickled objects are refused, as they could run code."""
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            return {"x": content} if isinstance(content, np.ndarray) else dict(content)
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise TritreeError(f"{path}: truncated, or not a NumPy file of numbers or text") from error


def check_numbers(source: object, values: NDArray[Any]) -> None:
    if values.dtype.kind not in "biuf" or not values.size or not values.ndim:
        raise TritreeError(
            f"{source}: expected numbers, not {values.dtype} of shape {values.shape}"
        )
    if not np.isfinite(values).all():
        raise TritreeError(f"{source}: some values are NaN or infinite")


def array_frames(source: object, values: NDArray[Any], input: Input) -> Ints:
    """Frames from one example or from a stack of them, in the units that a file would have."""
    check_numbers(source, values)
    match input:
        case Table() if values.ndim <= 2 and values.shape[-1] == len(input.columns):
            return scale_rows(np.atleast_2d(values), input)
        case Signal() if (clips := _stack(values, 1, (input.channels,))) is not None:
            if values.dtype.kind == "f":
                if np.abs(values).max() * input.scale > 100 * input.format.high:
                    raise TritreeError(
                        f"{source}: real samples reach {np.abs(values).max():g}, but full scale is "
                        f"{32768 / input.scale:g}; store raw samples as integers"
                    )
                clips = quantize(source, clips, input)
            _check_range(source, clips, input)
            return np.stack([fit_frame(clip, input) for clip in clips]).astype(np.int16)
        case Image():
            flat = values.ndim <= 2 and values.shape[-1] == input.format.size
            shaped = values.reshape(-1, *input.format.shape) if flat else values
            if (pictures := _stack(shaped, 2, (1, 3))) is not None:
                if values.dtype.kind in "bf" and values.max() <= 1:
                    pictures = pictures * 255.0
                _check_range(source, pictures, input)
                whole = np.rint(pictures) if pictures.dtype.kind == "f" else pictures
                return fit_images(whole.astype(np.uint8), input)
    raise TritreeError(
        f"{source}: an array of shape {values.shape} does not suit the model, "
        f"whose {input.kind} has shape {input.format.shape}"
    )


def _stack(values: NDArray[Any], axes: int, channels: tuple[int, ...]) -> NDArray[Any] | None:
    """Shape ``values`` as (examples, ``axes`` more axes, channels), if they can be."""
    if (values.ndim == axes or values.shape[-1] not in channels) and 1 in channels:
        values = values[..., np.newaxis]
    if values.ndim == axes + 1:
        values = values[np.newaxis]
    return values if values.ndim == axes + 2 and values.shape[-1] in channels else None


def _check_range(source: object, values: NDArray[Any], input: Input) -> None:
    low, high = input.format.low, input.format.high
    if values.min() < low or values.max() > high:
        raise TritreeError(
            f"{source}: values must be from {low} to {high}, not {values.min()} to {values.max()}"
        )
