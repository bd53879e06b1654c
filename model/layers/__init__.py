"""Layer descriptions, each with its golden function."""

from tritree.model.layers.base import Layer
from tritree.model.layers.encoders import TAE, MovingWindow, StepForward
from tritree.model.layers.ternary import Readout, SpikeCount, TernaryConv
from tritree.model.layers.trees import GroupSum, Lookup, Threshold

_LAYERS: tuple[type[Layer], ...] = (
    Threshold,
    Lookup,
    GroupSum,
    TAE,
    StepForward,
    MovingWindow,
    TernaryConv,
    SpikeCount,
    Readout,
)
LAYER_KINDS = {layer.kind: layer for layer in _LAYERS}
