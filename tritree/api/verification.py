"""Checking a model's hardware against its golden model."""

from pathlib import Path
from typing import Any

import numpy as np

from tritree.api import AnyPath, Model
from tritree.api.models import read_split
from tritree.api.rtl import plan
from tritree.model.atomic import check_writable
from tritree.model.checks import check_int
from tritree.model.data import Dataset
from tritree.model.errors import TritreeError
from tritree.model.zoo import load
from tritree.sim import verify as bench


def verify(
    model: Model,
    data: Dataset | AnyPath | np.ndarray[Any, Any] | None = None,
    *,
    split: str = "test",
    label_column: str | None = None,
    samples: int | None = None,
    simulator: str | None = None,
    rtl: AnyPath | None = None,
    waveform: AnyPath | None = None,
    seed: int = 0,
    **options: Any,
) -> bench.Verification:
    """Simulate a split of ``data``, an array of raw frames, or else seeded stimulus.

    ``rtl`` is a folder that ``compile`` wrote; without it the model is compiled with ``options``.
    A failed check is reported by ``passed``, not raised.
    """
    network = load(model)
    if rtl is not None and options:
        raise TritreeError(f"{rtl}: already compiled, so it takes no --{next(iter(options))}")
    check_int("the seed", seed, 0, 2**32 - 1)
    if samples is not None:
        check_int("the number of samples", samples, 1, 1_000_000)
    if waveform is not None:
        check_writable(Path(waveform))
    if data is None or isinstance(data, np.ndarray):
        frames, classes = data, None
    else:
        frames, classes = read_split(network, data, split, label_column)
    return bench.verify(
        plan(network, **options) if rtl is None else bench.Compiled(network, Path(rtl)),
        frames,
        classes,
        samples=samples,
        simulator=simulator,
        seed=seed,
        waveform=None if waveform is None else Path(waveform),
    )
