"""What every exportable PyTorch layer provides."""

from abc import ABC, abstractmethod

from torch import nn

from tritree.model.formats import Format
from tritree.model.layers.base import Layer


class Exportable(nn.Module, ABC):
    """A trainable layer whose eval-mode output equals its description's golden function.

    Tensors have the golden model's shapes: the batch, then the format's axes.
    """

    @abstractmethod
    def describe(self, source: Format) -> tuple[Layer, ...]:
        """The integer layers that compute this module's present eval-mode function."""
