"""PyTorch layers, trained with the hardware's own arithmetic."""

from tritree.model.nn.encoders import TAE, TBR, Fixed, MovingWindow, StepForward
from tritree.model.nn.residual import Bottleneck
from tritree.model.nn.tables import FreeTables, ThresholdedSums
from tritree.model.nn.ternary import Readout, SpikeCount, TernaryConv, TernaryDense
from tritree.model.nn.trees import DendriteTree, GroupSum, Threshold

__all__ = [
    "TAE",
    "TBR",
    "Bottleneck",
    "DendriteTree",
    "Fixed",
    "FreeTables",
    "GroupSum",
    "MovingWindow",
    "Readout",
    "SpikeCount",
    "StepForward",
    "TernaryConv",
    "TernaryDense",
    "Threshold",
    "ThresholdedSums",
]
