"""The quantized ternary spiking network (QT-SNN) as PyTorch modules.

Tensors are (batch, time, channels), or (batch, time, steps, channels) after neurons that run
several steps. Eval mode computes in float64, which holds even 16-bit sums exactly.
"""

from math import log, sqrt

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tritree.model.checks import check_int
from tritree.model.errors import TritreeError
from tritree.model.formats import Format, Ints
from tritree.model.layers import ternary
from tritree.model.layers.base import Layer
from tritree.model.layers.causal import shortened
from tritree.model.nn.base import Exportable
from tritree.model.nn.spiking import Fire, Integers, Taps, fold

_EPSILON = 1e-2  # Of a variance of whole numbers.


def quantize(weight: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Whole weights with a straight-through gradient, and the real size of one step in each row."""
    limit = 2 ** (bits - 1) - 1
    rows = weight.detach().flatten(1)
    # With few levels, clipping the largest weights costs less than rounding the rest.
    clip = torch.minimum(rows.abs().amax(1), rows.square().mean(1).sqrt() * (0.68 * bits))
    step = (clip / limit).clamp(min=1e-12)
    scaled = weight / step.view(-1, *[1] * (weight.ndim - 1))
    return scaled.detach().round().clamp(-limit, limit) + (scaled - scaled.detach()), step


def whole(values: Tensor) -> Ints:
    return values.detach().cpu().numpy().astype(np.int64)


def _with_steps(module: nn.Module, values: Tensor, channels: int) -> Tensor:
    if values.ndim not in (3, 4) or values.shape[-1] != channels:
        raise TritreeError(
            f"{type(module).__name__} takes (batch, time, {channels} channels), "
            f"not shape {tuple(values.shape)}"
        )
    return values.unsqueeze(2) if values.ndim == 3 else values


class TernaryConv(Exportable):
    """A causal convolution, batch norm and ternary neurons; see ``layers.ternary.TernaryConv``.

    Each channel learns its threshold and offset. With a membrane, the threshold is factored into
    a power of two and a theta that fits ``membrane_bits``. At first, thresholds are ``threshold``
    standard deviations, and the mean sum lies ``offset`` thresholds from zero.

    While ``relaxed`` is set, training mode gives the surrogate ramp in place of spikes. A network
    learns faster that way, and then needs some more training without it.
    """

    mean: Tensor
    variance: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        taps: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        steps: int = 1,
        carry: bool = False,
        weight_bits: int = 4,
        membrane_bits: int = 4,
        threshold: float = 0.5,
        offset: float = -2.0,
    ) -> None:
        super().__init__()
        sizes = {"inputs": inputs, "outputs": outputs, "taps": taps}
        for name, size in {**sizes, "stride": stride, "dilation": dilation}.items():
            check_int(name, size, 1, 1 << 20)
        check_int("steps", steps, 1, ternary.MAX_STEPS)
        check_int("weight_bits", weight_bits, 2, 16)
        check_int("membrane_bits", membrane_bits, 2, 16)
        self.stride, self.dilation, self.steps, self.carry = stride, dilation, steps, carry
        self.weight_bits, self.membrane_bits = weight_bits, membrane_bits
        self.relaxed = False
        self.weight = nn.Parameter(torch.randn(outputs, taps, inputs) / sqrt(3 * taps * inputs))
        self.log_threshold = nn.Parameter(torch.full((outputs,), log(threshold)))
        self.offset = nn.Parameter(torch.full((outputs,), float(offset)))
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("variance", torch.ones(outputs))

    def whole_weights(self) -> Tensor:
        return quantize(self.weight, self.weight_bits)[0]

    def forward(self, values: Tensor) -> Tensor:
        weights = self.whole_weights()
        windows = self._windows(_with_steps(self, values, weights.shape[-1]))
        exact = self.weight.dtype if self.training else torch.float64
        sums = functional.linear(windows.to(exact), weights.flatten(1).to(exact))
        if self.training:
            gain, running = (-self.log_threshold).exp(), (self.mean, self.variance)
            scaled, mean, inverse = torch.native_batch_norm(
                sums.flatten(0, 2), gain, self.offset, *running, True, 0.1, _EPSILON
            )
            integers = self._integers(mean, 1 / inverse)
        else:
            scaled, integers = sums, self._integers(self.mean, self._deviation())
        frames, length, _, outputs = sums.shape
        shape = (frames, length, self.steps, outputs)
        scaled, sums = scaled.view_as(sums).expand(shape), sums.detach()
        if self.training and self.relaxed:
            return functional.hardtanh(scaled / 2).squeeze(2)
        if self.carry:
            scaled, sums = scaled.flatten(1, 2), sums.expand(shape).flatten(1, 2)
        else:
            scaled, sums = scaled.flatten(0, 1), sums.flatten(0, 1)
        spikes: Tensor = Fire.apply(scaled, sums, integers, self.membrane_bits)  # type: ignore[no-untyped-call]
        return spikes.view(shape).squeeze(2).to(self.weight.dtype)

    def describe(self, source: Format) -> tuple[ternary.TernaryConv]:
        bias, shift, theta = map(whole, self._integers(self.mean, self._deviation()))
        layer = ternary.TernaryConv(
            weights=whole(self.whole_weights()),
            bias=bias,
            shift=shift,
            theta=theta,
            stride=self.stride,
            dilation=self.dilation,
            steps=self.steps,
            carry=self.carry,
            weight_bits=self.weight_bits,
            membrane_bits=self.membrane_bits,
        )
        return (layer,)

    def _windows(self, values: Tensor) -> Tensor:
        """(batch, positions, steps, taps x channels)."""
        length, taps = values.shape[1], self.weight.shape[1]
        shortened(length, "stride", self.stride)
        if values.shape[2] not in (1, self.steps):
            raise TritreeError(f"runs {self.steps} steps, but its input has {values.shape[2]}")
        windows: Tensor = Taps.apply(values, taps, self.stride, self.dilation)  # type: ignore[no-untyped-call]
        return windows.flatten(-2)

    def _deviation(self) -> Tensor:
        return (self.variance + _EPSILON).sqrt()

    @torch.no_grad()
    def _integers(self, mean: Tensor, deviation: Tensor) -> Integers:
        bits = self.membrane_bits if self.carry or self.steps > 1 else None
        return fold(mean, deviation * self.log_threshold.exp(), self.offset, bits)


class TernaryDense(TernaryConv):
    """Ternary neurons that each see all ``length`` positions. The result has one position."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        length: int = 1,
        steps: int = 1,
        weight_bits: int = 4,
        membrane_bits: int = 4,
    ) -> None:
        super().__init__(
            inputs,
            outputs,
            length,
            stride=length,
            steps=steps,
            weight_bits=weight_bits,
            membrane_bits=membrane_bits,
        )


class SpikeCount(Exportable):
    """The spikes of either sign in each ``window`` positions, over all steps."""

    def __init__(self, window: int) -> None:
        super().__init__()
        self.layer = ternary.SpikeCount(window=window)

    def forward(self, spikes: Tensor) -> Tensor:
        length = shortened(spikes.shape[1], "window", self.layer.window)
        return spikes.abs().reshape(len(spikes), length, -1, spikes.shape[-1]).sum(2)

    def describe(self, source: Format) -> tuple[Layer, ...]:
        return (self.layer,)


class Readout(Exportable):
    """A dense layer over the total of each channel across time and steps.

    Training mode gives logits. Eval mode gives the integer scores, which ``unit`` scales back.
    """

    terms: Tensor

    def __init__(self, inputs: int, classes: int, *, weight_bits: int = 4) -> None:
        super().__init__()
        check_int("weight_bits", weight_bits, 2, 16)
        self.weight_bits = weight_bits
        self.weight = nn.Parameter(torch.randn(classes, inputs) / sqrt(3 * inputs))
        self.bias = nn.Parameter(torch.zeros(classes))
        # Training takes a mean over this many positions and steps, and the hardware a sum.
        self.register_buffer("terms", torch.ones(()))

    def forward(self, values: Tensor) -> Tensor:
        values = _with_steps(self, values, self.weight.shape[1])
        if self.training:
            self.terms.fill_(values.shape[1] * values.shape[2])
        weights, bias, unit = self._integers()
        if self.training:
            return functional.linear(values.sum((1, 2)), weights / unit, self.bias)
        return functional.linear(values.double().sum((1, 2)), weights.double(), bias)

    def describe(self, source: Format) -> tuple[Layer, ...]:
        weights, bias, unit = self._integers()
        layer = ternary.Readout(
            weights=whole(weights),
            bias=whole(bias),
            weight_bits=self.weight_bits,
            unit=max(round(unit.item()), 1),
        )
        return (layer,)

    def _integers(self) -> tuple[Tensor, Tensor, Tensor]:
        weights, step = quantize(self.weight.view(1, -1), self.weight_bits)
        # A mean of spikes varies little, so logits are a few times the plain product.
        unit = self.terms / (3 * step[0])
        return weights.view_as(self.weight), (self.bias.double() * unit).round(), unit
