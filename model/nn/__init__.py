"""PyTorch layers, trained with the hardware's own arithmetic."""

from tritree.model.nn.encoders import TAE, TBR, Fixed, MovingWindow, StepForward
from tritree.model.nn.residual import Bottleneck
from tritree.model.nn.ternary import Readout, SpikeCount, TernaryConv, TernaryDense

__all__ = [
    "TAE",
    "TBR",
    "Bottleneck",
    "Fixed",
    "MovingWindow",
    "Readout",
    "SpikeCount",
    "StepForward",
    "TernaryConv",
    "TernaryDense",
]
