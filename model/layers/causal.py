"""Layers that never look ahead, and so can take a signal piece by piece."""

from abc import abstractmethod
from typing import Any

from tritree.model.formats import Format, Ints
from tritree.model.layers.base import Layer


class Causal(Layer):
    """Takes ``(time, channels)``, or ``(time, steps, channels)`` after neurons with steps."""

    @abstractmethod
    def resume(self, values: Ints, state: Any) -> tuple[Ints, Any]:
        """The result for the next piece of a batch, and the state for the piece after it.

        ``state`` is None at the start, and its size does not grow.
        """

    def golden(self, values: Ints) -> Ints:
        return self.resume(values, None)[0]


def axes(source: Format) -> tuple[int, int, int]:
    """The length, steps and channels of ``source``."""
    if len(source.shape) not in (2, 3):
        raise ValueError(f"needs a signal, shaped (time, channels), not shape {source.shape}")
    return source.shape[0], source.size // source.shape[0] // source.shape[-1], source.shape[-1]


def shortened(length: int, name: str, factor: int) -> int:
    """``length`` divided by a stride or a window, which must leave nothing over."""
    if length % factor:
        raise ValueError(f"the {name}, {factor}, does not divide the input's length, {length}")
    return length // factor
