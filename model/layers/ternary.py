"""Ternary spiking layers: convolution, spike counting and the read-out."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tritree.model.checks import check_array, check_int
from tritree.model.formats import Format, Ints
from tritree.model.layers.causal import Causal, axes, shortened

MAX_STEPS = 64
MAX_SHIFT = 40
MAX_LEFT_SHIFT = 16
_MAX_SUM = 1 << 44  # With the largest left shift, a potential still fits 64 bits.
_MAX_SPAN = 1 << 20
_CACHED_VALUES = 1 << 18


def sum_range(weights: Ints, source: Format) -> tuple[Ints, Ints]:
    """The least and the greatest weighted sum of each output, padding included."""
    rows = weights.reshape(len(weights), -1).astype(np.int64)
    plus, minus = rows.clip(min=0).sum(axis=1), rows.clip(max=0).sum(axis=1)
    low, high = min(source.low, 0), max(source.high, 0)
    return plus * low + minus * high, plus * high + minus * low


def _weigh(windows: Ints, weights: Ints, largest: int) -> Ints:
    """``windows @ weights.T`` by BLAS, in a float type that holds every partial sum exactly."""
    rows = weights.reshape(len(weights), -1).astype(np.int64)
    narrow = int(np.abs(rows).sum(axis=1).max()) * largest < 1 << 24
    real, whole = (np.float32, np.int32) if narrow else (np.float64, np.int64)
    matrix: Any = rows.T.astype(real)
    sums = np.empty((*windows.shape[:3], len(rows)), whole)
    frames = max(1, _CACHED_VALUES // windows[0].size)
    for start in range(0, len(windows), frames):
        part = windows[start : start + frames].astype(real, order="C")
        sums[start : start + frames].reshape(-1, len(rows))[:] = (
            part.reshape(-1, len(matrix)) @ matrix
        )
    return sums


def _magnitude(values: Ints) -> int:
    return max(-int(values.min()), int(values.max()))


def _with_steps(values: Ints) -> Ints:
    return values.reshape(*values.shape[:2], -1, values.shape[-1])


def _check_weights(weights: Ints, bits: int, rank: int) -> None:
    check_int("weight_bits", bits, 2, 16)
    limit = (1 << bits - 1) - 1
    check_array("weights", weights, (None,) * rank, -limit, limit)


def _check_channels(weights: Ints, source: Format) -> None:
    if axes(source)[2] != weights.shape[-1]:
        raise ValueError(f"takes {weights.shape[-1]} channels, but gets {source.shape[-1]}")
    if max(map(_magnitude, sum_range(weights, source))) > _MAX_SUM:
        raise ValueError(f"its sums can pass {_MAX_SUM}: use fewer inputs or narrower weights")


@dataclass(frozen=True, eq=False, kw_only=True)
class TernaryConv(Causal):
    """A causal convolution into ternary neurons. ``weights`` is ``(outputs, taps, inputs)``.

    The last tap of output position ``p`` weighs input position ``(p + 1) * stride - 1``, and
    positions before the start are zero. With X the weighted sum, at each of ``steps`` steps
    ``H = ((X + bias) >> shift) + (u >> 1)``. H >= theta gives +1, H <= -theta gives -1, and both
    clear the membrane u; otherwise u = H, saturated to ``membrane_bits``. A negative shift is to
    the left. u is zero at each position's first step, or with ``carry`` only at the frame's.
    """

    kind: ClassVar[str] = "ternary_conv"
    weights: Ints
    bias: Ints
    shift: Ints
    theta: Ints
    stride: int = 1
    dilation: int = 1
    steps: int = 1
    carry: bool = False
    weight_bits: int = 4
    membrane_bits: int = 4

    def __post_init__(self) -> None:
        _check_weights(self.weights, self.weight_bits, 3)
        each = (len(self.weights),)
        check_array("bias", self.bias, each, -_MAX_SUM, _MAX_SUM)
        check_array("shift", self.shift, each, -MAX_LEFT_SHIFT, MAX_SHIFT)
        check_array("theta", self.theta, each, 1, _MAX_SUM)
        check_int("stride", self.stride, 1, _MAX_SPAN)
        check_int("dilation", self.dilation, 1, _MAX_SPAN // self.weights.shape[1])
        check_int("steps", self.steps, 1, MAX_STEPS)
        check_int("membrane_bits", self.membrane_bits, 2, 16)
        if type(self.carry) is not bool:
            raise TypeError(f"carry must be true or false, not {self.carry!r}")

    @property
    def span(self) -> int:
        """The input positions from the first tap to the last."""
        return int(self.weights.shape[1] - 1) * self.dilation + 1

    @property
    def has_membrane(self) -> bool:
        """Whether a potential is ever kept from one step to the next."""
        return self.carry or self.steps > 1

    def output(self, source: Format) -> Format:
        length, steps, _ = axes(source)
        _check_channels(self.weights, source)
        if steps not in (1, self.steps):
            raise ValueError(f"runs {self.steps} steps, but its input has {steps}")
        between = (self.steps,) if self.steps > 1 else ()
        return Format((shortened(length, "stride", self.stride), *between, len(self.bias)), -1, 1)

    def levels(self) -> tuple[Ints, Ints]:
        """With no membrane, a sum at or below the first gives -1, and from the second up +1."""
        lower, upper = [], []
        for bias, shift, theta in np.stack([self.bias, self.shift, self.theta], 1).tolist():
            if shift >= 0:
                bottom, top = (1 - theta << shift) - 1, theta << shift
            else:
                bottom, top = -theta >> -shift, -(-theta >> -shift)
            lower.append(max(bottom - bias, -_MAX_SUM - 1))
            upper.append(min(top - bias, _MAX_SUM + 1))
        return np.array(lower), np.array(upper)

    def resume(self, values: Ints, state: Any) -> tuple[Ints, Any]:
        values = _with_steps(values)
        history, membrane = state or (
            np.zeros((len(values), self.span - 1, *values.shape[2:]), values.dtype),
            np.zeros((len(values), len(self.weights)), np.int64),
        )
        padded = np.concatenate([history, values], axis=1)
        windows = sliding_window_view(padded, self.span, axis=1)
        taps = windows[:, self.stride - 1 :: self.stride, ..., :: self.dilation]
        sums = _weigh(taps.swapaxes(-1, -2), self.weights, _magnitude(padded))
        if self.has_membrane:
            spikes, membrane = self._integrate(sums, membrane)
        else:
            limits = np.iinfo(sums.dtype)
            lower, upper = np.clip(self.levels(), limits.min, limits.max).astype(sums.dtype)
            spikes = (sums >= upper).view(np.int8) - (sums <= lower).view(np.int8)
        history = padded[:, values.shape[1] :].copy()
        return spikes if self.steps > 1 else spikes[:, :, 0], (history, membrane)

    def _integrate(self, sums: Ints, membrane: Ints) -> tuple[Ints, Ints]:
        shift, theta = self.shift.astype(np.int64), self.theta.astype(np.int64)
        drive = (sums + self.bias.astype(np.int64)) << (-shift).clip(min=0) >> shift.clip(min=0)
        shape = (*drive.shape[:2], self.steps, len(theta))
        # A run is a series of steps that share one membrane.
        runs = np.broadcast_to(drive, shape)
        runs = runs.reshape(len(drive), -1, len(theta)) if self.carry else runs
        membrane = membrane if self.carry else membrane[:, np.newaxis]
        spikes = np.empty(runs.shape, np.int8)
        limit = 1 << self.membrane_bits - 1
        for step in range(runs.shape[-2]):
            potential = runs[..., step, :] + (membrane >> 1)
            fired = (potential >= theta).view(np.int8) - (potential <= -theta).view(np.int8)
            membrane = np.where(fired, 0, potential.clip(-limit, limit - 1))
            spikes[..., step, :] = fired
        return spikes.reshape(shape), membrane if self.carry else np.zeros_like(membrane[:, 0])


@dataclass(frozen=True, eq=False, kw_only=True)
class SpikeCount(Causal):
    """The spikes of either sign in each ``window`` positions, over all steps."""

    kind: ClassVar[str] = "spike_count"
    window: int

    def __post_init__(self) -> None:
        check_int("window", self.window, 1, _MAX_SPAN)

    def output(self, source: Format) -> Format:
        length, steps, channels = axes(source)
        if source.low < -1 or source.high > 1:
            raise ValueError("counts spikes, so it must follow an encoder or ternary neurons")
        return Format((shortened(length, "window", self.window), channels), 0, self.window * steps)

    def resume(self, values: Ints, state: Any) -> tuple[Ints, Any]:
        frames, length, *_, channels = values.shape
        groups = np.abs(values).reshape(frames, length // self.window, -1, channels)
        return groups.sum(axis=2, dtype=Format((), 0, groups.shape[2]).dtype), None


@dataclass(frozen=True, eq=False, kw_only=True)
class Readout(Causal):
    """Class scores: ``bias``, plus ``weights`` (classes, inputs) over every position and step.

    ``unit`` is the lead in score that training took for odds of e to 1. No score depends on it.
    """

    kind: ClassVar[str] = "readout"
    weights: Ints
    bias: Ints
    weight_bits: int = 4
    unit: int = 1

    def __post_init__(self) -> None:
        _check_weights(self.weights, self.weight_bits, 2)
        check_array("bias", self.bias, (len(self.weights),), -_MAX_SUM, _MAX_SUM)
        check_int("unit", self.unit, 1, _MAX_SUM)

    def output(self, source: Format) -> Format:
        length, steps, _ = axes(source)
        _check_channels(self.weights, source)
        low, high = (length * steps * end.astype(object) for end in sum_range(self.weights, source))
        scores = Format((len(self.bias),), min(low + self.bias), max(high + self.bias))
        if scores.bits > 52:
            raise ValueError("its scores can pass 52 bits: use fewer inputs or narrower weights")
        return scores

    def resume(self, values: Ints, state: Any) -> tuple[Ints, Any]:
        """What each position adds to the scores."""
        inputs = _with_steps(values).sum(axis=2, keepdims=True, dtype=np.int64)
        return _weigh(inputs, self.weights, _magnitude(inputs))[:, :, 0].astype(np.int64), None

    def golden(self, values: Ints) -> Ints:
        totals: Ints = self.resume(values, None)[0].sum(axis=1)
        return totals + self.bias.astype(np.int64)
